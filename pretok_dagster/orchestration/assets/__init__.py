"""The assets: what they show, and what their ops do."""
