"""From the network's tokens to the channels of a pretrained sliding-window model."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdpm_core.backbones.vit import TOKEN_WIDTH

_BLOCK = 32  # `vectors.BLOCK_CHANNELS`, which is slow to import


@dataclass(frozen=True, eq=False)
class PcaWhitening:
    """`(tokens - mean) @ basis` is white, and mirroring the image sends its channel `c` to `mirror[c]`."""

    mean: np.ndarray  # (TOKEN_WIDTH,)
    basis: np.ndarray  # (TOKEN_WIDTH, channels - 1)
    mirror: np.ndarray  # (channels - 1,)

    def __post_init__(self) -> None:
        count = len(self.mirror)
        if not (
            (self.mean.shape, self.basis.shape) == ((TOKEN_WIDTH,), (TOKEN_WIDTH, count))
            and (self.mean.dtype, self.basis.dtype, self.mirror.dtype) == (np.float32, np.float32, np.int64)
            and np.isfinite(self.mean).all()
            and np.isfinite(self.basis).all()
            and self.channels % _BLOCK == 0
            and sorted(self.mirror.tolist()) == list(range(count))
        ):
            raise ValueError("its projection does not fit the features")

    @property
    def channels(self) -> int:
        return len(self.mirror) + 1

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.mean.tobytes() + self.basis.tobytes()).hexdigest()
