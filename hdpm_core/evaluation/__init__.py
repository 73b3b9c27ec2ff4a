"""A model's accuracy on a dataset: mAP, what each node adds, and its false positives and negatives."""
