"""Fine-tuning MobileNet together with the box head, on augmented pixels. It is the last stage of a fit."""
