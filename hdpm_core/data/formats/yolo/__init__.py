"""YOLO folders: one text file for each image, and a list of classes."""
