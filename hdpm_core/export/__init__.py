"""Detections in many images, and the files that other programs read them from. Start at `exporting.py`."""
