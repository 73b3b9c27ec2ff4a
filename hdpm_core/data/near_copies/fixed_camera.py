"""Telling apart the photos of one fixed camera, which all match as wholes.

Their shared background is subtracted, and two are near-copies only if what is left is the same everywhere.
"""

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.near_copies import alignment
from hdpm_core.data.near_copies.neighbours import Link, components, find_links, in_batches

LARGEST_BURST = 12  # so few views of a scene are kept together, whatever moved between them

_SAME_VIEW = 0.6  # of `alignment.aligned`
_NEXT_FRAME = 0.75  # the correlation of two blurred foregrounds
_MOST_CHANGE = 0.5  # at any one place, in standard deviations of the picture
_SAMPLE = 64  # images, for the background
_SKETCH = 128  # dimensions in which foregrounds are searched


def foreground_links(thumbnails: np.ndarray, details: np.ndarray, monitor: Monitor) -> list[Link] | None:
    """The near-copies among images of one scene, or None if they are a video, or the camera moves."""
    count = len(thumbnails)
    if (foregrounds := _foregrounds(thumbnails, details, monitor)) is None:
        return None

    def overlap(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        one, other = foregrounds[first].astype(np.float32), foregrounds[second].astype(np.float32)
        inside = (one != 0) & (other != 0)
        return one * inside, other * inside

    def identity_score(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        one, other = overlap(first, second)
        change = np.abs(one - other).max((1, 2))
        # Noise is spread out, while a small object that has moved stands out from it, however faint.
        noise = 8 * np.sqrt(((one - other) ** 2).mean((1, 2))) + 0.03
        faint = change < np.maximum(noise, 0.3 * np.abs(one).max((1, 2)))
        return np.where(faint, 1 - change, 0)

    def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return alignment.correlation(*(alignment.blurred(part, 2) for part in overlap(first, second)))

    projection = np.random.default_rng(0).standard_normal((foregrounds[0].size, _SKETCH), np.float32)
    sketches = in_batches(lambda batch: batch.reshape(len(batch), -1) @ projection, foregrounds, monitor)
    links = find_links(sketches, identity_score, 1 - _MOST_CHANGE, monitor)
    # In a video things move a little at a time, so foregrounds that are merely alike form long chains.
    steps = find_links(sketches, similarity, _NEXT_FRAME, monitor)
    chains = components(count, links + steps)
    sizes = np.bincount(chains)
    if sizes.max() > count / 2:
        return None
    return links + [step for step in steps if sizes[chains[step[1]]] > max(LARGEST_BURST, count / 3)]


def _foregrounds(thumbnails: np.ndarray, details: np.ndarray, monitor: Monitor) -> np.ndarray | None:
    """Each thumbnail laid over a typical one, less their median. Exactly 0 where it does not reach."""
    sample = np.arange(min(len(thumbnails), _SAMPLE))
    flat = details[sample].reshape(len(sample), -1).astype(np.float32)
    typical = int((flat @ flat.T).sum(1).argmax())
    reference = _standardised(thumbnails[typical : typical + 1])

    def align(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        fixed = details[np.full(len(numbers), typical)]
        return alignment.aligned(fixed.astype(np.float32), details[numbers].astype(np.float32))

    def registered(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, flips, warps = align(numbers)
        pictures = alignment.flipped(_standardised(thumbnails[numbers]), flips)
        warps = alignment.refined(reference, pictures, warps, steps=4)
        shown, inside = alignment.warped((pictures != 0).astype(np.float32), warps)
        return alignment.warped(pictures, warps)[0], inside & (shown > 0.99)

    if np.quantile(align(sample)[0], 0.2) < _SAME_VIEW:
        return None
    pictures, inside = registered(sample)
    background = np.ma.median(np.ma.array(pictures, mask=~inside), axis=0).filled(0)
    nuisances = _nuisances(background)

    def foreground(numbers: np.ndarray) -> np.ndarray:
        pictures, inside = registered(numbers)
        seen = nuisances * inside.reshape(len(numbers), 1, -1)
        rest = ((pictures - background) * inside).reshape(len(numbers), -1, 1)
        rest -= seen.mT @ np.linalg.solve(
            seen @ seen.mT + np.eye(len(nuisances), dtype=np.float32), seen @ rest
        )
        return (alignment.blurred(rest.reshape(inside.shape), 0.8) * inside).astype(np.float16)

    return in_batches(foreground, np.arange(len(thumbnails)), monitor)


def _standardised(thumbnails: np.ndarray) -> np.ndarray:
    """Without shading, in unit variance, and exactly 0 in the margins."""
    pictures, shown = thumbnails.astype(np.float32), ~alignment.margins(thumbnails)
    fine = (pictures - alignment.local_mean(pictures, shown, pictures.shape[-1] / 12)) * shown
    variance = (fine**2).mean((1, 2), keepdims=True) / (shown.mean((1, 2), np.float32, keepdims=True) + 1e-6)
    return fine / np.sqrt(variance + 1)


def _nuisances(background: np.ndarray) -> np.ndarray:
    """A basis for what lighting, blur and a slightly wrong alignment do to the background."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, len(background))] * 2, indexing="ij")
    down, across = np.gradient(background)
    light = [np.ones_like(background), background, background * x, background * y]
    blur = [np.gradient(down, axis=0), np.gradient(across, axis=1)]
    motion = [slope * field for slope in (down, across) for field in (1, x, y, x * x, x * y, y * y)]
    return np.reshape(light + blur + motion, (-1, background.size)).astype(np.float32)
