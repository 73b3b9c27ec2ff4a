"""Operations on arrays of boxes: IoU, NMS, box voting and tiling, and the `Detections` that they act on."""
