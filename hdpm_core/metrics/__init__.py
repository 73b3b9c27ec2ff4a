"""Matching detections to ground truth, average precision, calibration and the bootstrap."""
