"""`pretok ui`: Dagster's webserver and daemon."""
