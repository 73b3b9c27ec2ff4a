"""How well a ranking puts the planted mistakes first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from benchmarks.review_planting import Mistake
from hdpm_core.data.boxes import Box, iou

_SAME_PLACE = 0.5


class Flag(NamedTuple):
    """That a label is wrong or, without a key, that an object lacks its label."""

    image: str
    class_name: str
    box: Box
    key: str | None
    score: float = -np.inf

    def is_about(self, other: "Flag") -> bool:
        """For two flags in one image."""
        if self.key is not None or other.key is not None:
            return self.key == other.key
        return self.class_name == other.class_name and iou(self.box, other.box) >= _SAME_PLACE

    def points_to(self, mistake: Mistake) -> bool:
        if self.key is not None:
            return mistake.wrong is not None and mistake.wrong.key == self.key
        true = mistake.true
        return true is not None and Flag(self.image, true.class_name, true.box, None).is_about(self)


@dataclass(frozen=True)
class Figures:
    auroc: float
    best_f1: float
    precision: float  # among the first k, for k planted mistakes
    set_aside: int
    auroc_by_kind: dict[str, float]
    found_by_kind: dict[str, float]  # the share of its mistakes that are among the first k


def judge(
    flags: Sequence[Flag],
    mistakes: Sequence[Mistake],
    candidates: Sequence[Flag],
    raised_when_clean: Sequence[Flag] = (),
) -> Figures:
    """Each mistake scores as its best flag, and every other flag is a false one.

    AUROC sets the mistakes against the `candidates` that are none. These are the same for every ranking, so
    that no ranking gains by raising many weak flags.
    """
    planted, flagged, raised = _by_image(mistakes), _by_image(flags), _by_image(raised_when_clean)

    def is_false(flag: Flag) -> bool:
        return not any(flag.points_to(mistake) for mistake in planted[flag.image])

    def is_new(flag: Flag) -> bool:
        return not any(flag.is_about(other) for other in raised[flag.image])

    def best(scores: Iterable[float]) -> float:
        return max(scores, default=-np.inf)

    true = np.array([best(c.score for c in flagged[m.image] if c.points_to(m)) for m in mistakes])
    wrong = [flag for flag in flags if is_false(flag)]
    false = np.array([flag.score for flag in wrong if is_new(flag)])
    innocent = np.array(
        [
            best(flag.score for flag in flagged[candidate.image] if flag.is_about(candidate))
            for candidate in candidates
            if is_false(candidate) and is_new(candidate)
        ]
    )
    # Among equal scores the false flags come first, and a mistake that has no flag is never reached.
    scores = np.append(false, true[np.isfinite(true)])
    found = np.cumsum(np.argsort(-scores, kind="stable") >= len(false))
    kinds = np.array([mistake.kind for mistake in mistakes])
    last = np.append(np.sort(scores)[::-1], np.full(len(true) + 1, -np.inf))[
        len(true)
    ]  # the best that is left out
    return Figures(
        _auroc(true, innocent),
        float((2 * found / (np.arange(1, len(found) + 1) + len(true))).max(initial=0)),
        float(found[: len(true)].max(initial=0) / len(true)),
        len(wrong) - len(false),
        {kind: _auroc(true[kinds == kind], innocent) for kind in dict.fromkeys(kinds.tolist())},
        {kind: float(np.mean(true[kinds == kind] > last)) for kind in dict.fromkeys(kinds.tolist())},
    )


def best_first(flags: Iterable[Flag]) -> list[Flag]:
    return sorted(flags, key=lambda flag: -flag.score)


def _auroc(true: np.ndarray, false: np.ndarray) -> float:
    ranks = rankdata(np.append(true, false))[: len(true)]
    return float((ranks.mean() - (len(true) + 1) / 2) / len(false))


def _by_image(items: Iterable) -> dict[str, list]:
    grouped = defaultdict(list)
    for item in items:
        grouped[item.image].append(item)
    return grouped
