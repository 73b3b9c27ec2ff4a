"""What the box heads find in the training images, each in those that it is to judge."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from hdpm_core.base.onnx_graph import gpu_provider
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.data.preparation import TwoStageData
from hdpm_core.two_stage.job import Job
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates

_MOST_CANDIDATES = 40_000  # of all images together, which bounds the memory
_VERSION = 3  # of the cached candidates: raise it when a file's decoded pixels change


def find_candidates(
    job: Job, data: TwoStageData, heads: Sequence[BoxHead], searched_tokens: float
) -> list[Candidates]:
    """Only so many tokens' worth of images is searched, those with dismissals first."""
    turns = [(not record.dismissed, job.data.digests[record.name]) for record in data.records]
    last_turn = sorted(turns)[math.ceil(min(searched_tokens / data.tokens, 1) * len(turns)) - 1]
    searched = [number for number, turn in enumerate(turns) if turn <= last_turn]
    rows = (_cached if data.validates else _search)(job, data, heads, searched)
    starts = rows[:, 0].searchsorted(np.arange(len(turns) + 1))
    most, found = max(_MOST_CANDIDATES // len(turns), 1), []
    for number, image in enumerate(data.images):
        table = rows[starts[number] : starts[number + 1]]
        table = table[: max(most, 2 * len(image.classes))]
        found.append(Candidates(table[:, 1:5].copy(), table[:, 5:-1].copy(), table[:, -1].copy()))
    return found


def _search(job: Job, data: TwoStageData, heads: Sequence[BoxHead], numbers: Sequence[int]) -> np.ndarray:
    """A row for each candidate: its image's number, and the fields of `Candidates`."""
    sessions = [head.session(data.gains) for head in heads]

    def search(number: int) -> np.ndarray:
        session, maps = sessions[data.folds[number] % len(heads)], data.images[number].views[0].maps
        found = Candidates.found_by(session, maps)
        numbered = np.full(len(found.boxes), number, np.float32)
        return np.column_stack([numbered, found.boxes, found.logits, found.stability])

    return np.vstack(list(job.monitor.map(search, numbers, progress.BOXES)))


def _cached(job: Job, data: TwoStageData, heads: Sequence[BoxHead], numbers: Sequence[int]) -> np.ndarray:
    """`_search` through the cache, since training again after a few corrections keeps the folds' heads."""
    records = ((data.records[number], int(data.folds[number])) for number in numbers)
    images = [(job.data.digests[record.name], record.upright, fold) for record, fold in records]
    digest = hashlib.sha256(
        ascii((images, job.recipe.architecture, data.scale.side, [head.density for head in heads])).encode()
    )
    digest.update(np.concatenate(data.gains).tobytes())
    for network in (network for head in heads for network in head.parameters.values()):
        for name in sorted(network):
            digest.update(network[name].tobytes())
    path = job.store.claim(f"candidates {_VERSION} {gpu_provider()} {digest.hexdigest()}")
    if (stored := job.store.read(path)) is not None:
        return np.array(stored).view(np.float32).reshape(-1, 6 + len(data.images[0].complete))
    rows = _search(job, data, heads, numbers)
    job.store.write(path, [rows])
    return rows
