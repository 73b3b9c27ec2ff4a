"""How well the detector does on labelled images, where it goes wrong, and what to do. Start at `page.py`."""
