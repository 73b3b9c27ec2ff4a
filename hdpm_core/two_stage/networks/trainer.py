"""What training either of the box head's networks needs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from hdpm_core.two_stage.data.views import LabelledViews, ObjectSampler
from hdpm_core.two_stage.networks.optimiser import Optimiser


class Trainer(ABC):
    def __init__(
        self,
        optimiser: Optimiser,
        images: Sequence[LabelledViews],
        gains: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        """`gains` turn the bytes of tokens and of cells into features."""
        self.optimiser, self._gains, self._rng = optimiser, gains, rng
        self._sampler = ObjectSampler(images, rng)

    @abstractmethod
    def step(self) -> None:
        """Draw a batch, and take one of the optimiser's steps on it."""
