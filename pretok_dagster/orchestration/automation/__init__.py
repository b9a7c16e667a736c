"""What starts runs without a click."""
