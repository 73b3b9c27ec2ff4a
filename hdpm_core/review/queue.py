"""The ranking of suspect labels: one queue for a run, over all its classes and the labels as they stand."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.review.checks import ClassChecks, RunEvidence
from hdpm_core.review.suspects import Suspect, are_one_mistake
from hdpm_core.runs.run_folder import Run

LEAST_SUSPICION = 0.05
_TYPICAL_SHOWN = 6


class Queue:
    """Ranks from the evidence, as `gather_evidence` gives it. It runs no model.

    What the user has dealt with is not raised: a label that is kept, excluded, difficult, corrected or
    deleted, and a missing box that is drawn or dismissed. Undoing the edit brings the item back.
    """

    def __init__(self, run: Run, evidence: RunEvidence, least_suspicion: float = LEAST_SUSPICION) -> None:
        self._checks = [
            ClassChecks(run.trees[name], evidence, least_suspicion) for name in evidence.class_names
        ]
        self._trees, self._least_suspicion = run.trees, least_suspicion

    def ranked(self, dataset: Dataset) -> list[Suspect]:
        """Most suspect first. For a large dataset that takes seconds; after an edit, `in_image` will do."""
        return _worst_first(suspect for record in dataset.images for suspect in self.in_image(record))

    def in_image(self, record: ImageRecord) -> list[Suspect]:
        """The items of one image, most suspect first. An edit changes no other image's."""
        if record.curation.removed:
            return []
        settled = {label.key for label in record.labels if label.kept or label.ignored}
        by_box = defaultdict(list)
        for suspect in chain.from_iterable(checks.check(record) for checks in self._checks):
            if suspect.label_key not in settled:
                by_box[suspect.label_key, suspect.class_name, suspect.box].append(suspect)
        # A box is raised once: for all its issues together, and under the likeliest.
        joined = (
            replace(
                _worst_first(issues)[0], log_odds=float(np.logaddexp.reduce([i.log_odds for i in issues]))
            )
            for issues in by_box.values()
        )
        listed: list[Suspect] = []
        for suspect in _worst_first(s for s in joined if s.suspicion >= self._least_suspicion):
            if not any(are_one_mistake(suspect, likelier) for likelier in listed):
                listed.append(suspect)
        return list(map(self._with_typical, listed))

    def _with_typical(self, suspect: Suspect) -> Suspect:
        tree = self._trees[suspect.proposed_class or suspect.class_name]
        members = [tree.samples[i] for i in tree.nodes[suspect.node_id].members[: _TYPICAL_SHOWN + 1]]
        typical = [sample for sample in members if (sample.image, sample.box) != (suspect.image, suspect.box)]
        return replace(suspect, typical=tuple(typical[:_TYPICAL_SHOWN]))


def _worst_first(suspects: Iterable[Suspect]) -> list[Suspect]:
    return sorted(suspects, key=lambda suspect: -suspect.log_odds)
