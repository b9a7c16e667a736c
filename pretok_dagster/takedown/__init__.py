"""`find` and `purge`: where a text is, and removing it."""
