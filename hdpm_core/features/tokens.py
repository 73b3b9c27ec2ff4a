"""An image's tokens: what the pretrained network sees in each patch, whatever the class or the run."""

import hashlib
import threading
from functools import cache

import cv2
import numpy as np

from hdpm_core.features.network import Network
from hdpm_core.features.store import Store
from hdpm_core.features.weights import DINOV2, PATCH, TOKEN_WIDTH

_loading = threading.Lock()


def network() -> Network:
    with _loading:
        return _network()


def tokens_of(image: np.ndarray, scale: float, store: Store | None = None) -> np.ndarray:
    """Tokens (rows, columns, TOKEN_WIDTH) that cover the whole image, resized by about `scale`."""
    rows, columns = (max(1, round(side * scale / PATCH)) for side in image.shape[:2])
    method = cv2.INTER_AREA if scale < 0.9 else cv2.INTER_CUBIC
    pixels = cv2.resize(image, (columns * PATCH, rows * PATCH), interpolation=method)
    if store is None:
        return _compute(pixels)
    path = store.claim(
        f"tokens {DINOV2.digest} {rows} {hashlib.sha256(pixels.data).hexdigest()}", costly=True
    )
    if (data := store.read(path)) is not None:
        return data.view(np.float16).reshape(rows, columns, TOKEN_WIDTH)
    tokens = _compute(pixels)
    store.write(path, [tokens])
    return tokens


def _compute(pixels: np.ndarray) -> np.ndarray:
    """As half floats whether they are stored or not, so that the cache never changes a result."""
    return network().tokens(pixels).astype(np.float16)


@cache
def _network() -> Network:
    return Network(DINOV2.tensors())
