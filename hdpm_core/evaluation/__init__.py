"""Matching detections to truth, average precision and calibration."""
