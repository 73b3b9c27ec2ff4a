"""How the root's and the VSN's cost grow with the boxes: python -m benchmarks.scaling VOC2007 [CLASS]"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.common import THREADS, Stopwatch, cold_cache, peak_gigabytes, say
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import set_thread_count
from hdpm_core.classic.vsn.network import MIN_SHORTLIST, SimilarityNetwork, compute_affinity
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Sample
from hdpm_core.runs.training import train

COMPARED_BOXES = 1000
NEIGHBOURS = 10


def nearest(affinity: np.ndarray) -> np.ndarray:
    others = affinity.astype(int) - 1000 * np.eye(len(affinity), dtype=int)
    return np.argsort(-others, axis=1, kind="stable")[:, :NEIGHBOURS]


def compare_shortlist(samples: list[Sample]) -> None:
    crops = [sample.crop for sample in samples]
    exact, short = (compute_affinity(crops, 0, Monitor(), length) for length in (len(crops), MIN_SHORTLIST))
    # Counts tie often, so a neighbour is right if it is as good as the true last one.
    exact_counts = partial(np.take_along_axis, exact, axis=1)
    right = (exact_counts(nearest(short)) >= exact_counts(nearest(exact))[:, -1:]).mean()
    groups = [SimilarityNetwork(affinity).cluster(range(len(crops))) for affinity in (exact, short)]
    shared = np.array([[len(set(a) & set(b)) for b in groups[1]] for a in groups[0]])
    together = shared[linear_sum_assignment(-shared)].sum() / len(crops)
    say(f"A shortlist of {MIN_SHORTLIST} against all pairs of {len(crops)} boxes:")
    say(f"  {right:.0%} of the {NEIGHBOURS} nearest neighbours are right")
    sizes = [list(map(len, each)) for each in groups]
    say(f"  {together:.0%} of the boxes are in the same group; sizes {sizes}")


def main() -> None:
    set_thread_count(THREADS)
    dataset, name = open_dataset(Path(sys.argv[1])), sys.argv[2] if sys.argv[2:] else "person"
    with cold_cache() as scratch, Stopwatch() as watch:
        samples = (
            train(dataset, [name], scratch / "run", Settings(features="hog", max_depth=1)).trees[name].samples
        )
    say(f"One DPM on {len(samples):,} boxes: {watch.seconds:.0f} s")
    with Stopwatch() as watch:
        groups = SimilarityNetwork.build([sample.crop for sample in samples]).cluster(range(len(samples)))
    say(f"VSN: {watch.seconds:.0f} s, groups of {list(map(len, groups))}")
    say(f"Peak memory: {peak_gigabytes():.2f} GB")
    if len(samples) > COMPARED_BOXES:
        compare_shortlist(
            [samples[i] for i in np.random.default_rng(0).permutation(len(samples))[:COMPARED_BOXES]]
        )


if __name__ == "__main__":
    main()
