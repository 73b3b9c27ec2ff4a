"""The box head: a small network that refines boxes and predicts their IoU."""
