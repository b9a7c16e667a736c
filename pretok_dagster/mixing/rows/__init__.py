"""Documents in their order to rows in Parquet."""
