"""Training into a run folder, with checkpoints, on one computer or a cluster."""
