"""The papers' detector: trees of Deformable Part Models that slide over a HOG pyramid."""
