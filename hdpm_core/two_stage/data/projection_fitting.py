"""Fitting a dataset's projections on a few of its images, or keeping those of the warm start."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.two_stage.data.views import View
from hdpm_core.two_stage.job import Job, WarmStart
from hdpm_core.two_stage.model import InputScale
from hdpm_core.two_stage.progress import STUDY
from hdpm_core.two_stage.projection import Projection

_MOST_IMAGES, _ROWS = 40, 12_000
_MIRRORED_TOKENS = 5000  # or the first image that goes beyond them


class FittedProjections(NamedTuple):
    projections: tuple[Projection, ...]  # of tokens and of cells
    image_count: int  # on which they were fitted
    conversions: tuple[np.ndarray, ...] = ()  # for `carried_over`, if they replace the warm start's


def fit_projections(
    job: Job,
    records: Sequence[ImageRecord],
    scale: InputScale,
    view_of: Callable[[ImageRecord], View | HdpmError],
) -> FittedProjections:
    """They are fitted again whenever there are twice the images to learn from."""
    drawn = sorted(records, key=lambda r: (not r.labels, job.data.digests[r.name]))[:_MOST_IMAGES]
    (earlier, history), architecture = WarmStart.of(job), job.recipe.architecture
    if earlier and history and earlier.scale.side == scale.side and len(drawn) < 2 * history.pca_images:
        return FittedProjections(earlier.projections, history.pca_images)
    if not job.recipe.live:  # any other fit starts afresh on new projections
        earlier = None
    mirrored_count = int(np.ceil(_MIRRORED_TOKENS / (scale.side / architecture.backbone.strides[0]) ** 2))

    def sample(number: int) -> list[list[np.ndarray]] | HdpmError:
        """For each map: some rows, and for the first images, every row before and after mirroring."""
        if isinstance(view := view_of(drawn[number]), HdpmError):
            return view
        x, y = _points(view, _ROWS // len(drawn), np.random.default_rng(number))
        rows = [[view.maps.tokens[y // 2, x // 2]], [view.maps.cells[y, x]]]
        mirrored = (
            architecture.backbone.feature_maps(view.maps.pixels[:, ::-1], job.store)
            if number < mirrored_count
            else None
        )
        for index, parts in enumerate(rows):
            pair = (view.maps[index][:, ::-1], mirrored[index]) if mirrored else (parts[0][:0],) * 2
            parts += (maps.reshape(-1, maps.shape[-1]) for maps in pair)
        return rows

    results = list(job.monitor.map(sample, range(len(drawn)), STUDY))
    if not (samples := [result for result in results if not isinstance(result, HdpmError)]):
        raise HdpmError(f"None of the images can be read. {results[0]}")

    def fit(index: int) -> tuple[Projection, np.ndarray | None]:
        rows, plain, mirrored = map(np.vstack, zip(*(sample[index] for sample in samples), strict=True))
        projection = Projection.fit(rows, architecture.channels[index], plain, mirrored)
        return projection, projection.conversion_to(earlier.projections[index], rows) if earlier else None

    # On the pool, where BLAS keeps to one thread and so gives the same sums on any number of cores.
    projections, conversions = zip(*job.monitor.map(fit, (0, 1)), strict=True)
    return FittedProjections(projections, len(drawn), conversions if earlier else ())


def _points(view: View, count: int, rng: np.random.Generator) -> np.ndarray:
    """(2, count) fine cells. Half lie in boxes, or small objects would get too few channels."""
    frames = np.tile([0, 0, *view.extent], (count, 1))
    if len(view.boxes):
        frames[::2] = rng.choice(view.boxes, len(frames[::2]))
    points = frames[:, :2] + rng.random((count, 2)) * (frames[:, 2:] - frames[:, :2])
    return points.clip(0, view.extent - 1).astype(int).T
