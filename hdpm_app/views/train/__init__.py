"""The tree as it grows."""
