"""Training a box head by Adam, on new examples in each round."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hdpm_core.classic.box_head.network import HIDDEN_UNITS, WindowBoxHead
from hdpm_core.classic.box_head.targets import BoxHeadExamples, ExampleSource
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.training.ablation import Stage
from hdpm_core.classic.dpm.training.stages import TrainedDpm
from hdpm_core.classic.dpm.training.trainer import DpmJob
from hdpm_core.classic.features.pyramid import FeatureExtractor

_FEWEST_ROUNDS, _BOXES_PER_ROUND = 3, 12  # few boxes soon have nothing more to teach
_BATCH, _BATCHES = 88, 64  # of a round; each is seen as it is and mirrored
_LEARNING_RATES = (0.06, 0.006, 0.0015, 0.006, 0.006, 0.006)  # for each of a box head's arrays
_WARM_UP = 30  # steps
_WEIGHT_DECAY = 0.3  # of the cell weights, through which a box head could learn its few objects by heart
_CHANNEL_DROPOUT = 0.3  # of the channels, likewise
_HUBER_DELTA = 0.08  # the loss is quadratic within this, and linear beyond


def train_with_box_head(
    job: DpmJob, train_dpm: Callable[[DpmJob], TrainedDpm], start: WindowBoxHead | None = None
) -> tuple[TrainedDpm, WindowBoxHead | None]:
    """A DPM and, if it is a class's root, the box head of its class. Their rounds are counted together."""
    rounds = min(job.settings.box_head_rounds, _FEWEST_ROUNDS + len(job.positives) // _BOXES_PER_ROUND)
    rounds = 0 if job.root else math.ceil(rounds / 2) if start else rounds
    done = total = 0

    def report(stage: Stage, loss: float) -> None:
        nonlocal done
        done += 1
        job.on_round(stage, done, total, loss)

    def on_dpm_round(stage: Stage, _: int, dpm_rounds: int, loss: float) -> None:
        nonlocal total
        total = dpm_rounds + rounds
        report(stage, loss)

    trained = train_dpm(replace(job, on_round=on_dpm_round))
    if rounds == 0:
        return trained, None
    inliers = replace(job, positives=trained.inliers)
    return trained, train_box_head(inliers, trained.dpm, start, rounds, partial(report, Stage.BOX_HEAD))


def train_box_head(
    job: DpmJob, dpm: Dpm, start: WindowBoxHead | None, rounds: int, on_round: Callable[[float], None]
) -> WindowBoxHead:
    """It goes on from `start`, if there is one. `on_round` is told the mean error in the predicted IoU."""
    rng = np.random.default_rng([*job.seed, rounds])
    source = ExampleSource(job, dpm, rng)
    optimiser = _Adam(start or _random_box_head(job.backbone.channels, rng), 2 * _BATCHES * rounds)
    for _ in range(rounds):
        examples = source.draw(_BATCH * _BATCHES)
        for mirrored in (0, 1):
            batches = np.array_split(rng.permutation(len(examples.grids)), _BATCHES)
            for number, rows in enumerate(filter(len, batches), start=mirrored):
                job.monitor.check()
                batch = BoxHeadExamples(examples.grids[rows], examples.targets[rows])
                optimiser.step(
                    _augmented_gradient(optimiser.box_head, batch, job.backbone, number % 2 == 1, rng)
                )
        on_round(_error(optimiser.box_head, examples, job.backbone))
    return optimiser.box_head


def gradient(box_head: WindowBoxHead, grids: np.ndarray, targets: np.ndarray) -> WindowBoxHead:
    """Of the mean Huber loss. Edges count only for boxes that overlap their object enough to see it."""
    cells, hidden, outputs = box_head.layers(grids)
    grad_outputs = ((outputs - targets) / _HUBER_DELTA).clip(-1, 1) / len(grids)
    grad_outputs[:, :4] *= ((targets[:, 4:] - 0.15) / 0.25).clip(0, 1)
    grad_outputs[:, 4] *= 2
    grad_hidden = grad_outputs @ box_head.output_weights.T * (hidden > 0)
    grad_cells = grad_hidden @ box_head.hidden_weights.reshape(-1, HIDDEN_UNITS).T * (cells > 0)
    grad_cells = grad_cells.reshape(-1, len(box_head.cell_bias))
    return WindowBoxHead(
        (grad_cells.T @ grids.reshape(len(grad_cells), -1)).T,
        grad_cells.sum(axis=0),
        (cells.T @ grad_hidden).reshape(box_head.hidden_weights.shape),
        grad_hidden.sum(axis=0),
        hidden.T @ grad_outputs,
        grad_outputs.sum(axis=0),
    )


def _augmented_gradient(
    box_head: WindowBoxHead,
    batch: BoxHeadExamples,
    backbone: FeatureExtractor,
    mirrored: bool,
    rng: np.random.Generator,
) -> WindowBoxHead:
    """Dropping channels, restoring their units and mirroring are all far cheaper done to the weights."""
    kept = np.append((rng.random(backbone.channels - 1) > _CHANNEL_DROPOUT) / (1 - _CHANNEL_DROPOUT), 1)
    gains = (kept * backbone.byte_steps).astype(np.float32)[:, None]
    seen = box_head.mirrored(backbone.mirror) if mirrored else box_head
    seen = seen._replace(cell_weights=seen.cell_weights * gains)
    gradients = gradient(seen, batch.grids.astype(np.float32), batch.targets)
    gradients = gradients._replace(cell_weights=gradients.cell_weights * gains)
    return gradients.mirrored(backbone.mirror) if mirrored else gradients


def _error(box_head: WindowBoxHead, examples: BoxHeadExamples, backbone: FeatureExtractor) -> float:
    some = slice(None, None, _BATCHES // 4)
    if len(examples.grids) == 0:
        return 0.0
    outputs = box_head.layers(examples.grids[some] * backbone.byte_steps)[-1]
    return float(np.abs(outputs - examples.targets[some])[:, 4].mean())


def _random_box_head(channels: int, rng: np.random.Generator) -> WindowBoxHead:
    shapes = WindowBoxHead.shapes(channels)
    deviations = (0.7, 0, 1 / math.sqrt(math.prod(shapes[2][:-1])), 0, 0.02, 0)
    arrays = (rng.normal(0, deviation, shape) for deviation, shape in zip(deviations, shapes, strict=True))
    return WindowBoxHead(*(array.astype(np.float32) for array in arrays))


class _Adam:
    """Its rates fall to zero over `steps`."""

    def __init__(self, start: WindowBoxHead, steps: int) -> None:
        self.box_head = WindowBoxHead(*(array.copy() for array in start))
        self._moments = [(np.zeros_like(array), np.zeros_like(array)) for array in start]
        self._step, self._steps = 0, steps

    def step(self, gradients: WindowBoxHead) -> None:
        self._step += 1
        lr_scale = min(self._step / _WARM_UP, 1) * (1 - self._step / (self._steps + 1))
        self.box_head.cell_weights[:] *= 1 - lr_scale * _LEARNING_RATES[0] * _WEIGHT_DECAY
        for array, grad, (mean, square), learning_rate in zip(
            self.box_head, gradients, self._moments, _LEARNING_RATES, strict=True
        ):
            # The tiny terms keep the moments of a silent unit from turning denormal, which is very slow.
            mean += 0.1 * (grad + 1e-20 - mean)
            square += max(0.02, 1 / self._step) * (grad * grad + 1e-16 - square)
            array -= lr_scale * learning_rate * mean / np.sqrt(square)
