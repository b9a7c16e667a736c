"""The recipe that `pretok init` writes, from data or from a trainer's config."""
