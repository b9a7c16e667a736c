"""MinHash signatures, by which near copies are found."""
