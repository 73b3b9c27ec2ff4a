"""Help with drawing boxes. Start at `clicks.py`."""
