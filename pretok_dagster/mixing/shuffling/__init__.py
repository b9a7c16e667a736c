"""The order of a mixture's documents."""
