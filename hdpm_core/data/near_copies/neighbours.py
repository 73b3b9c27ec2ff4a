"""Which pairs of images are worth comparing, and the sets that the pairs which match join."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor

Link = tuple[float, int, int]  # how alike two images are, and their numbers

_BATCH = 128
_MOST_WITHOUT_POOL = 4096  # items; starting the pool loads libraries, which takes longer than these do
_LARGEST_CELL = 4096
_IMAGES_PER_PIVOT = 128
_CELLS_PER_IMAGE = 4
_MOST_ROUNDS = 10


def components(count: int, links: Sequence[Link]) -> np.ndarray:
    """A label for each image, equal for those that the links connect."""
    if not links:  # SciPy is slow to load
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    _, first, second = zip(*links, strict=True)
    graph = coo_array((np.ones(len(links)), (first, second)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def bounded_components(count: int, links: Sequence[Link], largest: float) -> np.ndarray:
    """As `components`, with the weakest links cut so that none has more than `largest` images."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(range(count))
    for _, first, second in sorted(links, reverse=True):
        if sets.subset_size(first) + sets.subset_size(second) <= largest:
            sets.merge(first, second)
    return np.array([sets[number] for number in range(count)])


def find_links(
    vectors: np.ndarray,
    similarity: Callable[[np.ndarray, np.ndarray], np.ndarray],
    threshold: float,
    monitor: Monitor,
) -> list[Link]:
    """Links that connect the pairs whose `similarity` reaches `threshold`, trying those with near `vectors`.

    As in Borůvka's algorithm, each set that has grown looks again for its nearest outsiders. Otherwise the
    many copies of one frame would hide the next frame from each other.
    """
    count = len(vectors)
    tries = int(np.clip(8000 // max(count, 1), 4, 16))
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = vectors / np.maximum(lengths, 1e-9)
    cells = _cells(vectors)
    links: list[Link] = []
    labels, active = np.arange(count), np.ones(count, bool)
    tried = np.empty(0, np.intp)
    for _ in range(_MOST_ROUNDS):
        pairs, ranks = _nearest_in_other_sets(vectors, cells, labels, active, tries, monitor)
        earlier = len(links)
        for rank in range(tries):
            wanted = np.setdiff1d(pairs[ranks == rank], tried)
            wanted = wanted[labels[wanted // count] != labels[wanted % count]]
            if not len(wanted):
                continue
            tried = np.concatenate([tried, wanted])
            scores = in_batches(lambda batch: similarity(*np.divmod(batch, count)), wanted, monitor)
            if (matched := scores >= threshold).any():
                first, second = np.divmod(wanted[matched], count)
                links += zip(scores[matched].tolist(), first.tolist(), second.tolist(), strict=True)
                labels = components(count, links)
        if len(links) == earlier:
            break
        active = np.isin(labels, labels[[image for _, image, _ in links[earlier:]]])
    return links


def in_batches(
    function: Callable[[np.ndarray], np.ndarray], items: np.ndarray, monitor: Monitor
) -> np.ndarray:
    """`function(items)`, in pieces that fit the processor's cache. There must be at least one item."""
    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    pooled = len(items) > _MOST_WITHOUT_POOL
    results = monitor.map(function, batches) if pooled else (monitor.call(function, b) for b in batches)
    whole = None
    for start, result in zip(range(0, len(items), _BATCH), results, strict=True):
        if whole is None:
            whole = np.empty((len(items), *result.shape[1:]), result.dtype)
        whole[start : start + _BATCH] = result
        if pooled:
            monitor.report(Progress("Finding near-copies", start + len(result), len(items)))
    assert whole is not None
    return whole


def _cells(vectors: np.ndarray) -> list[np.ndarray]:
    """An inverted file: each image joins the cells of its nearest pivots, and is compared only in those."""
    if len(vectors) <= _LARGEST_CELL:
        return [np.arange(len(vectors))]
    pivots = vectors[::_IMAGES_PER_PIVOT]  # a random sample, as the images come in the order of their digests
    nearest = np.concatenate(
        [_highest(block @ pivots.T, _CELLS_PER_IMAGE) for block in _pieces(vectors)]
    ).ravel()
    members = np.argsort(nearest, kind="stable") // _CELLS_PER_IMAGE
    cells = np.split(members, np.cumsum(np.bincount(nearest))[:-1])
    return [piece for cell in cells for piece in _pieces(cell)]


def _nearest_in_other_sets(
    vectors: np.ndarray,
    cells: list[np.ndarray],
    labels: np.ndarray,
    active: np.ndarray,
    tries: int,
    monitor: Monitor,
) -> tuple[np.ndarray, np.ndarray]:
    """Each active set's nearest pairs with others, as `low * count + high`, and their ranks."""
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))]
    for cell in cells:
        monitor.check()
        queries = cell[active[cell]]
        cosines = vectors[queries] @ vectors[cell].T
        cosines[labels[queries, None] == labels[cell]] = -2
        best = _highest(cosines, tries)
        similarities = np.take_along_axis(cosines, best, 1)
        outside = similarities > -2
        found.append(
            (
                np.broadcast_to(queries[:, None], best.shape)[outside],
                cell[best][outside],
                similarities[outside],
            )
        )
    first, second, similarities = map(np.concatenate, zip(*found, strict=True))
    once = np.unique(first * len(vectors) + second, return_index=True)[1]
    order = once[np.lexsort((-similarities[once], labels[first[once]]))]
    first, second = first[order], second[order]
    ranks = np.arange(len(order)) - np.searchsorted(labels[first], labels[first])
    return np.minimum(first, second) * len(vectors) + np.maximum(first, second), ranks


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:].copy()


def _pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    return (array[start : start + _LARGEST_CELL] for start in range(0, len(array), _LARGEST_CELL))
