"""What helps to choose a subset: the values that there are, and samples of the records that have them."""
