"""The quality rules of Gopher, C4 and FineWeb, measured on many pages at once."""
