"""Muon for the hidden matrices and Adam for the rest.

Muon orthogonalises each update, so that every direction is learnt equally fast. In the few hundred steps
that a CPU affords, that is worth several points of mAP over Adam alone.
"""

import math

import numpy as np

from hdpm_core.two_stage.networks.blocks import Parameters
from hdpm_core.two_stage.recipe import OptimiserRecipe

# A Newton-Schulz step x ← a·x + b·x³ + c·x⁵ drives the singular values towards 1.
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 3


class Optimiser:
    def __init__(
        self, parameters: Parameters, recipe: OptimiserRecipe, steps: int, lr_scale: float = 1.0
    ) -> None:
        """It changes the `parameters` in place."""
        self.parameters, self.steps, self.taken = parameters, steps, 0
        self._recipe, self._lr_scale = recipe, lr_scale
        self._means = {name: np.zeros_like(array) for name, array in parameters.items()}
        self._squares = {name: np.zeros_like(array) for name, array in parameters.items()}
        self._usual_norm = np.zeros(1)

    @property
    def state(self) -> list[np.ndarray]:
        """All that a step changes, beside `taken`."""
        return [*self.parameters.values(), *self._means.values(), *self._squares.values(), self._usual_norm]

    def step(self, gradients: Parameters) -> None:
        recipe = self._recipe
        lr_scale = self._lr_scale * min(
            1,
            (self.taken + 1) / min(recipe.warm_up, self.steps / 8),
            (1 - self.taken / self.steps) / recipe.cool_down,
        )
        self.taken += 1
        # A crowded batch must not outweigh its neighbours.
        norm = math.sqrt(sum(float(np.vdot(array, array)) for array in gradients.values()))
        self._usual_norm += max(0.05, 1 / self.taken) * (norm - self._usual_norm)
        scale = 1 / max(norm, 0.7 * self._usual_norm.item(), 1e-12)
        for name, gradient in gradients.items():
            array, mean = self.parameters[name], self._means[name]
            # The tiny terms keep the moments of a silent unit from turning denormal, which is very slow.
            gradient = gradient * scale + 1e-15
            mean += 0.1 * (gradient - mean)
            if array.ndim == 2 and len(array) > 2 and not name.startswith("output"):
                array *= 1 - lr_scale * recipe.muon_lr * recipe.weight_decay
                rate = lr_scale * recipe.muon_lr * 0.2 * math.sqrt(max(array.shape))
                array -= rate * _orthogonalised(0.9 * mean + 0.1 * gradient)
            else:
                square = self._squares[name]
                square += max(0.02, 1 / self.taken) * (gradient * gradient + 1e-20 - square)
                array -= lr_scale * recipe.adam_lr * mean / np.sqrt(square)


def _orthogonalised(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    (a, b, c), x = _NEWTON_SCHULZ, matrix / (np.linalg.norm(matrix) + 1e-9)
    for step in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        if step == 0:  # this bound on the largest singular value is tighter than the norm, and saves a step
            bound = float(np.linalg.norm(gram)) + 1e-9
            x, gram = x / bound**0.5, gram / bound
        factor = b * gram + gram @ (c * gram)
        factor.flat[:: len(factor) + 1] += a
        x = factor @ x
    return x
