"""Boxes from SAM's masks, for labelling and for training on unlabelled images.

`clicks.py` gives the boxes that a click may mean, and `tightening.py` draws a model's boxes towards them.
"""
