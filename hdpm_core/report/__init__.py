"""A run as one HTML file that needs nothing else. Start at `page.py`."""
