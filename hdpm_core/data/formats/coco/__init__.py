"""COCO JSON: one file for many images."""
