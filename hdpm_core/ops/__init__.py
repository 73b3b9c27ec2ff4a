"""Operations on arrays of boxes: IoU, NMS, box voting and tiling, and the `Detections` that they act on.

Boxes are (n, 4) as x0, y0, x1, y1: pixel edges from 0. A function named `*_graph` builds the same in ONNX.

>>> import numpy as np
>>> from hdpm_core.ops.boxes import box_iou
>>> box_iou(np.array([[0, 0, 10, 10]]), np.array([[0, 0, 10, 20], [30, 0, 40, 10]])).tolist()
[[0.5, 0.0]]
"""
