"""Matching detections to ground truth, average precision, calibration and the bootstrap.

It works on one class at a time. Boxes are (n, 4) pixel edges from 0, and AP is in percent.

>>> import numpy as np
>>> from hdpm_core.metrics.average_precision import Matches
>>> from hdpm_core.metrics.matching import GroundTruth
>>> from hdpm_core.ops.detections import Detections
>>> truth = GroundTruth(np.array([[0, 0, 10, 10], [50, 50, 60, 60]]), ignored=np.zeros(2, bool))
>>> Matches.of([Detections.of([[0, 0, 10, 11]], [0.9])], [truth]).curve.ap
50.0
"""
