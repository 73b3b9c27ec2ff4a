"""Models: images in, `Detections` out."""
