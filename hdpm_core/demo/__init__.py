"""A dataset of illustrated reef scenes that the program draws for itself."""
