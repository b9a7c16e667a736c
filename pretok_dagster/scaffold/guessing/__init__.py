"""A recipe for files that the user has: sample them, tell their kind, group them, try the result, write it."""
