"""The pretrained networks as ONNX graphs, their weights, and the cache of what they compute.

A new backbone is a subclass of `backbone.Backbone` in a file of its own, with a line in `catalogue.py`.
Its weights are listed in `weights.py`, and the window offers those that `views/train/choices.py` describes.
"""
