"""The networks that place boxes: `box_head.py` for the default detector, `window_head.py` for HOG's."""
