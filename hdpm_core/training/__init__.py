"""Fitting a model to a dataset: in memory, as a run with checkpoints, or on a cluster."""
