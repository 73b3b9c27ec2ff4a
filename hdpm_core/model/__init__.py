"""What every detector offers: `Model`, the `Tree`, and the `Detector` that fits and stores them.

For example:

    detections = load_model("fish.hdpm").predict(image, DetectOptions())  # (rows, columns, 3) uint8 RGB
    detections.xyxy, detections.confidence  # (n, 4) pixel edges from 0, and (n,) probabilities
"""
