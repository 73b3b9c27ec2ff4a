"""What a box looks like, as a vector. Tokens already say which part they show, so nothing is matched."""

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.ops.roi_align import roi_align, with_context
from hdpm_core.ops.similarity import l2_normalised

_MIDDLE, _SURROUNDINGS = -0.2, 0.5  # contexts
_SCENE_SHARE = 0.6  # of the surroundings is taken off, or boxes would be grouped by their photo
_COLUMN_WEIGHTS = np.array([1, 4, 6, 4, 1], np.float32)  # symmetric, so that facing left or right is one look
_OUTLINE_WEIGHT = 1.2


def box_embeddings(maps: FeatureMaps, boxes: np.ndarray, token_gains: np.ndarray) -> np.ndarray:
    """Vectors (n, d) for boxes (n, 4) in fine cells.

    Tokens tell one kind of thing from another, and rows of fine cells the outlines of similar things.
    """
    middle, around = (
        roi_align(maps.tokens, boxes @ with_context(context) / 2, 1, token_gains)[:, 0, 0]
        for context in (_MIDDLE, _SURROUNDINGS)
    )
    side, channels = len(_COLUMN_WEIGHTS), maps.cells.shape[2]
    rows = _COLUMN_WEIGHTS @ roi_align(maps.cells, boxes, side, np.ones(channels, np.float32))
    outline = _OUTLINE_WEIGHT * l2_normalised(rows.reshape(len(boxes), side * channels))
    return np.hstack([l2_normalised(middle - _SCENE_SHARE * around), outline])
