"""Boxes, images, datasets and the user's edits."""
