"""Feature pyramids: HOG, and DINOv2 for the models of format versions 2 and 3."""
