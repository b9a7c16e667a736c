"""Which documents a mixture uses, and how often."""
