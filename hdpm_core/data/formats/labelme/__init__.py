"""LabelMe JSON, which X-AnyLabeling writes too: one file for each image."""
