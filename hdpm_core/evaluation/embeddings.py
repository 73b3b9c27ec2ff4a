"""A model's embeddings of boxes in image files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from hdpm_core.backbones.cache_space import cache_limit
from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import DetectOptions, Model

Place = tuple[Photo, Box]


def embed_places(
    model: Model, places: Iterable[Place], monitor: Monitor, task: str | None = None
) -> Iterator[tuple[Place, np.ndarray]]:
    """A vector (d,) for each whose image can be read. An image that is not cached costs a backbone pass."""
    by_photo, options = defaultdict(list), DetectOptions(store=Store(cache_limit()))
    for photo, box in places:
        by_photo[photo].append(box)

    def embed(photo: Photo) -> list[tuple[Place, np.ndarray]]:
        try:
            image = read_image(photo.path, upright=photo.upright)
        except HdpmError:
            return []
        embeddings = model.embed(image, np.array(by_photo[photo], float), options)
        return [((photo, box), embedding) for box, embedding in zip(by_photo[photo], embeddings, strict=True)]

    for pairs in monitor.map(embed, list(by_photo), task):
        yield from pairs
