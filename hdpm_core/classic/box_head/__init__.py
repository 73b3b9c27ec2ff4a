"""A small network that moves a DPM's boxes and predicts their IoU."""
