"""Pictures of a run for use without a window: its tree, its outliers and its detections."""
