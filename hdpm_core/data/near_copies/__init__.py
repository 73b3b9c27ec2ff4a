"""Finding the images that are near-copies of each other. Start at `grouping.py`."""
