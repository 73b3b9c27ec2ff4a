"""One component's SVM, as it lasts from round to round."""

from collections.abc import Callable, Sequence

import numpy as np

from hdpm_core.classic.dpm.model import Component
from hdpm_core.classic.dpm.training.examples import lowest_extras, squared_steps, with_weights
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.solvers import svm
from hdpm_core.solvers.svm import Examples, Weights

_POSITIVE_WEIGHT = 2  # each positive counts twice: as it is and mirrored
_EASY_SCORE = -1.15  # a negative below this is forgotten
_MOST_NEGATIVES = 12_000


class ComponentSvm:
    """Holds the component's positives, its hard negatives and their dual variables."""

    def __init__(
        self,
        component: Component,
        prior: Weights,
        backbone: FeatureExtractor,
        rng: np.random.Generator,
        padding_scale: float,
    ) -> None:
        self.component = component
        self.squared_norm = self.loss = 0.0
        self.influences: dict[int, float] = {}  # by sample: what each positive adds to its own score
        self._backbone, self._rng = backbone, rng
        self._squared_steps = squared_steps(component, backbone, padding_scale)
        self._prior = prior
        nothing = Examples(
            np.empty((0, len(self._prior.cells)), np.int8), np.empty((0, len(self._prior.extras)), np.float32)
        )
        self._positives = nothing
        self._samples: list[int] = []
        self._positive_alphas: dict[int, float] = {}
        self._negatives, self._negative_alphas = [nothing], np.empty(0)
        self._keys: dict[int, None] = {}  # of the negatives, in their order

    def set_positives(self, samples: list[int], examples: list[Examples]) -> None:
        if samples:
            self._samples, self._positives = samples, Examples.join(examples)

    def add_negatives(self, keys: Sequence[int], examples: Examples) -> None:
        """`keys` tell placements apart: one that is already held is not added again."""
        new = {key: row for row, key in enumerate(keys) if key not in self._keys}
        self._negatives.append(
            examples if len(new) == len(keys) else examples.take(np.fromiter(new.values(), int))
        )
        self._keys |= dict.fromkeys(new)

    def solve(self, cost: float, check: Callable[[], None]) -> None:
        count = len(self._samples)
        if count == 0:
            return
        examples = Examples.join([self._positives, *self._negatives])
        positive = np.arange(len(examples.cells)) < count
        alphas = np.zeros(len(positive))
        alphas[:count] = [self._positive_alphas.get(sample, 0) for sample in self._samples]
        alphas[count : count + len(self._negative_alphas)] = self._negative_alphas
        problem = svm.SvmProblem(
            examples,
            labels=np.where(positive, 1.0, -1.0),
            costs=np.where(positive, _POSITIVE_WEIGHT * cost, cost),
            prior=self._prior,
            squared_steps=self._squared_steps,
            lowest_extras=lowest_extras(self.component),
        )
        solution = svm.solve(problem, alphas, self._rng, check)

        self.component = with_weights(self.component, solution.weights, self._backbone)
        self.squared_norm, self.loss = solution.squared_norm, solution.loss / cost
        self.influences = dict(zip(self._samples, solution.influences.tolist(), strict=False))
        self._positive_alphas = dict(zip(self._samples, solution.alphas.tolist(), strict=False))
        scores = solution.scores[count:]
        hard = np.argsort(-scores, kind="stable")[: min(int((scores > _EASY_SCORE).sum()), _MOST_NEGATIVES)]
        self._negatives = [examples.take(count + hard)]
        self._keys = dict.fromkeys(np.array(list(self._keys))[hard].tolist())
        self._negative_alphas = solution.alphas[count + hard]
