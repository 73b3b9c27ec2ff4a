"""From the network's tokens to the channels that a run trains on."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdpm_core.features.vit import TOKEN_WIDTH

CHANNELS = 192  # with the padding flag
_BLOCK = 32  # `vectors.BLOCK_CHANNELS`, which is slow to import
_VARIANCE_FLOOR = 0.02  # of the mean variance: few images must not make a rare direction deafening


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

    @staticmethod
    def fit(maps: Iterable[np.ndarray], twins: Iterable[tuple[np.ndarray, np.ndarray]]) -> "PcaWhitening":
        """Whiten token maps. `twins` are the maps of some images and of their mirror images."""
        count, sums, products = 0, np.zeros(TOKEN_WIDTH), np.zeros((TOKEN_WIDTH, TOKEN_WIDTH))
        for tokens in maps:
            rows = tokens.reshape(-1, TOKEN_WIDTH).astype(np.float64)
            count, sums, products = count + len(rows), sums + rows.sum(axis=0), products + rows.T @ rows
        mean = sums / count
        variances, directions = np.linalg.eigh(products / count - np.outer(mean, mean))
        floor = _VARIANCE_FLOOR * variances.mean() + 1e-6
        basis = directions[:, 1 - CHANNELS :] / np.sqrt(variances[1 - CHANNELS :] + floor)

        agreement = np.zeros((CHANNELS - 1, CHANNELS - 1))
        for plain, mirrored in twins:
            a, b = ((side - mean).reshape(-1, TOKEN_WIDTH) @ basis for side in (plain, mirrored[:, ::-1]))
            agreement += a.T @ b + b.T @ a
        turn, mirror = _as_permutation(agreement)
        return PcaWhitening(mean.astype(np.float32), (basis @ turn).astype(np.float32), mirror)


def _as_permutation(agreement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rotation after which mirroring only swaps channels, as it does for HOG, and those swaps.

    Mirroring keeps most directions and negates a few, which tell left from right. With `a` negated and `s`
    kept, it swaps `s + a` and `s - a`.
    """
    likeness, directions = np.linalg.eigh(agreement)
    pairs = min(int((likeness < 0).sum()), len(likeness) // 2)
    negated, partners, rest = np.split(directions, [pairs, 2 * pairs], axis=1)
    turn = np.hstack([(partners + negated) / np.sqrt(2), (partners - negated) / np.sqrt(2), rest])
    mirror = np.r_[pairs : 2 * pairs, :pairs, 2 * pairs : len(likeness)]
    return turn, mirror.astype(np.int64)
