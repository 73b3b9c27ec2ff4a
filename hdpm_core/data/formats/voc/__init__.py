"""PASCAL VOC folders: one XML file for each image."""
