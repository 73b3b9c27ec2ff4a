"""The frames of a video that are worth labelling: those that are no near-copy of one before."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from PIL import Image

from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.near_copies import alignment
from hdpm_core.data.video import Frame, Video

_SHORTEST_STEP, _MOST_FRAMES = 0.5, 300  # seconds between the frames looked at, and how many at most
_REMEMBERED = 16  # kept frames to compare with, so that a scene that empties again is not kept again
_SIDE = 96
_CHANGED_PIXEL = 24  # grey levels
_CHANGED_SHARE = 0.004  # of the pixels: about an object a twentieth of the frame across, that has moved
_LEAST_COMMON = 0.8  # of a frame; a camera that has turned further shows something new


def distinct_frames(video: Video, monitor: Monitor) -> Iterator[Frame]:
    """A similarity of whole scenes would not do: it makes one frame of all that a fixed camera records."""
    step = max(_SHORTEST_STEP, video.duration / _MOST_FRAMES)
    numbers = sorted({video.number_at(time) for time in np.arange(0, video.duration, step)})
    kept: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
    for done, frame in enumerate(video.frames(numbers)):
        monitor.check()
        monitor.report(Progress(f"Choosing frames of {video.path.name}", done, len(numbers)))
        grey = Image.fromarray(frame.image).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
        thumbnail = np.asarray(grey, np.float32)
        if not kept or not _repeats(thumbnail, np.stack(kept)):
            kept.append(thumbnail)
            yield frame


def _repeats(thumbnail: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether it shows what one of the `earlier` does, as it is or with the camera's shake taken out."""
    copies = np.repeat(thumbnail[None], len(earlier), axis=0)
    _, flips, warps = alignment.aligned(*(alignment.detail(p[:, ::2, ::2]) for p in (earlier, copies)))
    steadied, inside = alignment.warped(copies, warps)
    inside &= (flips == 0)[:, None, None]
    return _any_alike(copies - earlier, np.ones_like(inside)) or _any_alike(steadied - earlier, inside)


def _any_alike(differences: np.ndarray, inside: np.ndarray) -> bool:
    exposure = np.median(differences, axis=(1, 2), keepdims=True).clip(-_CHANGED_PIXEL, _CHANGED_PIXEL)
    changed = ((np.abs(differences - exposure) > _CHANGED_PIXEL) & inside).mean(axis=(1, 2))
    return bool(np.any((changed < _CHANGED_SHARE) & (inside.mean(axis=(1, 2)) > _LEAST_COMMON)))
