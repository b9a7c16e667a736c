"""A source's `transform`: calling its functions, and what they gave."""
