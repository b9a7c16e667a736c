"""What a record shares with an eval."""
