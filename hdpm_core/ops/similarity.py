"""Cosine similarity between embeddings."""

import numpy as np


def l2_normalised(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis, so that their products are cosines. A zero vector stays one."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6)
