"""Groups of near-copies, from grey thumbnails and Roboflow's file names.

Low Fourier magnitudes, which shifts and flips leave alone, give each image its nearest neighbours. Pairs that
agree once aligned are linked, and linked images are a scene. A scene is one group, unless it is large enough
to be a fixed camera: then only images whose foregrounds agree stay linked.

Labels play no part, so drawing or correcting boxes never moves an image to another split.
docs/reference/splits.md gives the limits.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.near_copies import alignment
from hdpm_core.data.near_copies.fixed_camera import LARGEST_BURST, foreground_links
from hdpm_core.data.near_copies.neighbours import Link, bounded_components, components, find_links, in_batches

_SAME_SCENE = 0.78  # of `alignment.aligned`
_SAME_LEVELS = 0.05  # the mean squared difference of two thumbnails, over the sum of their variances
_FREQUENCIES = 7  # each way, in cycles across the picture
_SHORT_CLIP = 30  # frames
_LARGE_SHARE = 1 / 8  # of the images; a smaller scene can stay whole without spoiling a split
_UNSPLITTABLE_SHARE = 0.8
_ROBOFLOW_COPY = re.compile(r"(.+?_(?:jpe?g|png|bmp|webp|tiff?|heic|avif))[._-]rf[._-][0-9a-f]{6,}", re.I)
_MOST_AUGMENTATIONS = 100  # more copies than Roboflow makes: their sources merely shared a name


def group_labels(
    thumbnails: np.ndarray, file_names: Sequence[Sequence[str]], monitor: Monitor
) -> tuple[np.ndarray, bool]:
    """A label for each distinct image, equal for near-copies, and whether one great chain had to be cut.

    `file_names` holds the names that each image goes by.
    """
    count = len(thumbnails)
    details = in_batches(lambda batch: alignment.detail(batch).astype(np.float16), thumbnails, monitor)
    links = _scene_links(thumbnails, details, monitor)

    scenes = components(count, links)
    stays_whole = max(LARGEST_BURST, min(_SHORT_CLIP, count / 2), _LARGE_SHARE * count)
    for scene in np.flatnonzero(np.bincount(scenes) > stays_whole):
        members = np.flatnonzero(scenes == scene)
        if (closer := foreground_links(thumbnails[members], details[members], monitor)) is not None:
            links = [link for link in links if scenes[link[1]] != scene] + _renumbered(closer, members)

    links += _roboflow_links(file_names)
    labels = components(count, links)
    if np.bincount(labels).max() > max(LARGEST_BURST, _UNSPLITTABLE_SHARE * count):
        return bounded_components(count, links, max(LARGEST_BURST / 2, _LARGE_SHARE * count)), True
    return labels, False


def _scene_links(thumbnails: np.ndarray, details: np.ndarray, monitor: Monitor) -> list[Link]:
    """Between images that match as wholes, once one is flipped, shifted and stretched over the other."""
    members = np.flatnonzero(details.any((1, 2)))  # a blank picture is like no other
    if len(members) < 2:
        return []

    def pictures(numbers: np.ndarray) -> np.ndarray:
        return details[members[numbers]].astype(np.float32)

    def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # Frames of one view of a horizon share only a stripe too, but need no aligning and no other exposure.
        one, other = (thumbnails[members[numbers]].astype(np.float32) for numbers in (first, second))
        differ = ((one - other) ** 2).mean((1, 2)) > _SAME_LEVELS * (one.var((1, 2)) + other.var((1, 2)))
        return alignment.aligned(pictures(first), pictures(second), reject_stripes=differ)[0]

    spectra = in_batches(lambda numbers: _spectra(pictures(numbers)), np.arange(len(members)), monitor)
    spectra = (spectra - spectra.mean(0)) / (spectra.std(0) + 1e-6)
    return _renumbered(find_links(spectra, similarity, _SAME_SCENE, monitor), members)


def _spectra(details: np.ndarray) -> np.ndarray:
    """Low Fourier magnitudes, which a shift leaves alone, paired so that a flip does too."""
    side = details.shape[-1]
    window = np.sin(np.pi * (np.arange(side, dtype=np.float32) + 0.5) / side) ** 0.5
    magnitudes = np.abs(np.fft.rfft2(details * np.outer(window, window)))[:, :, :_FREQUENCIES]
    pair = magnitudes[:, :_FREQUENCIES], magnitudes[:, -np.arange(_FREQUENCIES)]
    spectra = np.sqrt(np.hstack([np.maximum(*pair), np.minimum(*pair)])).reshape(len(details), -1)
    return spectra / (np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-6)


def _roboflow_links(file_names: Sequence[Sequence[str]]) -> Iterator[Link]:
    """`NAME_jpg.rf.HASH.jpg` comes from `NAME.jpg`, often by a crop or a turn that hides the similarity."""
    copies, originals = defaultdict(list), defaultdict(list)
    for number, names in enumerate(file_names):
        for name in names:
            if match := _ROBOFLOW_COPY.match(name):
                copies[match[1]].append(number)
            else:
                originals["_".join(name.rsplit(".", 1))].append(number)
    for source, family in copies.items():
        if len(family) <= _MOST_AUGMENTATIONS:
            original = originals[source] if len(originals[source]) == 1 else []
            yield from ((np.inf, family[0], other) for other in family[1:] + original)


def _renumbered(links: Sequence[Link], members: np.ndarray) -> list[Link]:
    return [(score, int(members[first]), int(members[second])) for score, first, second in links]
