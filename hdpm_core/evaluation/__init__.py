"""A model's accuracy on a dataset, why it is no higher, and what to do about that.

`scoring` gives the figures alone. For the rest, start at `assessment`, then `diagnosis` and `advice`.
"""
