"""What training either of the box head's networks needs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from hdpm_core.two_stage.data.views import LabelledViews, ObjectSampler
from hdpm_core.two_stage.networks.optimiser import Optimiser
from hdpm_core.two_stage.networks.proposal_network import ProposalNetwork
from hdpm_core.two_stage.networks.refiner import Refiner
from hdpm_core.two_stage.recipe import TwoStageRecipe

Network = TypeVar("Network", ProposalNetwork, Refiner)


class Trainer(ABC, Generic[Network]):
    name: str  # of its network, for reports

    def __init__(
        self,
        network: Network,
        recipe: TwoStageRecipe,
        images: Sequence[LabelledViews],
        gains: Sequence[np.ndarray],
        rng: np.random.Generator,
        steps: int,
        lr_scale: float = 1.0,
    ) -> None:
        """It trains the network in place. `gains` turn the bytes of tokens and of cells into features."""
        self._network: Network = network
        self.optimiser = Optimiser(network.parameters, recipe.optimiser, steps, lr_scale)
        self._recipe, self._gains, self._rng, self._sampler = recipe, gains, rng, ObjectSampler(images)

    @abstractmethod
    def step(self) -> dict[str, float]:
        """Draw a batch, and take one of the optimiser's steps on it. Returns its losses, by name."""
