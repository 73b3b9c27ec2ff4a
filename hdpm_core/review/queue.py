"""One ranked queue for a run, over all its classes and the labels as they stand now."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.io.run_folder import Run
from hdpm_core.review.doubts import Doubt, doubts_in
from hdpm_core.review.evidence import Evidence
from hdpm_core.review.odds import probability
from hdpm_core.review.sightings import Witness
from hdpm_core.review.suspects import Suspect

LEAST_SUSPICION = 0.05  # just above that of a box about which nothing is known
_TYPICAL_SHOWN = 6


class Queue:
    """Ranks from the result of `gather_evidence` or `load_evidence`. It reads no file and runs no model.

    What the user has dealt with is not raised: a label that is kept, excluded, difficult, corrected or
    deleted, and a missing box that is drawn or dismissed. Undoing the edit brings the item back.
    """

    def __init__(self, run: Run, evidence: Evidence, least_suspicion: float = LEAST_SUSPICION) -> None:
        self._witnesses = [Witness(run.trees[name], own) for name, own in evidence.items()]
        self._trees, self._least_suspicion = run.trees, least_suspicion

    def ranked(self, dataset: Dataset) -> list[Suspect]:
        """Most suspect first. For a large dataset that takes seconds; after an edit, `in_image` will do."""
        return _worst_first(suspect for record in dataset.images for suspect in self.in_image(record))

    def in_image(self, record: ImageRecord) -> list[Suspect]:
        """The items of one image, most suspect first. An edit changes no other image's."""
        sightings = [seen for witness in self._witnesses if (seen := witness.sighting(record))]
        by_box = defaultdict(list)
        for doubt in doubts_in(record, sightings):
            by_box[doubt.label_key, doubt.class_name, doubt.box].append(doubt)
        suspects = []
        for doubts in by_box.values():
            # A box is suspect for all its doubts together, and is shown with the likeliest.
            suspicion = probability(np.logaddexp.reduce([doubt.log_odds for doubt in doubts]))
            if suspicion >= self._least_suspicion:
                suspects.append(self._suspect(record, max(doubts, key=lambda d: d.log_odds), suspicion))
        return _worst_first(suspects)

    def _suspect(self, record: ImageRecord, doubt: Doubt, suspicion: float) -> Suspect:
        tree = self._trees[doubt.proposed_class or doubt.class_name]
        node = list(tree.nodes.values())[doubt.node]
        members = [tree.samples[member] for member in node.members[: _TYPICAL_SHOWN + 1]]
        typical = [sample for sample in members if (sample.image, sample.box) != (record.name, doubt.box)]
        return Suspect(
            record.name,
            doubt.class_name,
            doubt.kind,
            doubt.box,
            doubt.label_key,
            suspicion,
            doubt.reason,
            node.id,
            tuple(typical[:_TYPICAL_SHOWN]),
            doubt.proposed_box,
            doubt.proposed_class,
        )


def _worst_first(suspects: Iterable[Suspect]) -> list[Suspect]:
    return sorted(suspects, key=lambda suspect: -suspect.suspicion)
