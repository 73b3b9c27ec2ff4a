"""The dense kernel against the most that one core can do: python -m benchmarks.kernel

The peak is a measured one: the kernel's own multiply-adds on data that never leaves the first-level cache.
Set NUMBA_CPU_NAME and NUMBA_CPU_FEATURES to try another target.
"""

import timeit
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from benchmarks.common import say
from hdpm_core.base.vectors import LANES, TILE, correlate_tile, splat
from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.dpm.packing import as_words, pack
from hdpm_core.classic.dpm.score_kernels import responses
from hdpm_core.classic.features.hog import Hog

REPEATS = 2000


@numba.njit
def repeat_tile(cells: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    row_starts = np.zeros(len(weights), np.int64)
    for repeat in range(REPEATS):
        correlate_tile(cells, repeat % 2, row_starts, weights, splat(1), out, 0)


def rate(work: Callable[[], object], multiply_adds: float) -> float:
    """In thousand millions of operations a second, at best."""
    work()
    return 2 * multiply_adds / min(timeit.repeat(work, number=1, repeat=100)) / 1e9


def main() -> None:
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (375, 500, 3), np.uint8)
    root, parts = rng.normal(size=(7, 10, 32)), rng.normal(size=(8, 6, 6, 32))
    dpm = Dpm((Component(root, parts, np.zeros((8, 2), int), np.ones((8, 4)), np.zeros(2)),))
    for name, exact, per_word in (("floats", True, 1), ("bytes", False, 4)):
        level, bank = (
            as_words(Hog().pyramid(image, 1, 1, exact=exact).level(0)),
            pack(dpm, Hog(), exact=exact)[0].parts,
        )
        height, width = level.shape[0] + 5, level.shape[1] + 5
        dense = rate(
            partial(responses, level, bank, -5, -5, width, height), width * height * LANES * parts[0].size
        )
        weights = bank.weights.reshape(1, -1, LANES)[:, :288].copy()
        tile = partial(repeat_tile, level[:10].copy(), weights, np.empty((TILE, LANES), np.float32))
        peak = rate(tile, REPEATS * TILE * weights.size * per_word)
        say(f"{name}: {dense:.0f} Gop/s over a whole level, {dense / peak:.0%} of the peak of {peak:.0f}")


if __name__ == "__main__":
    main()
