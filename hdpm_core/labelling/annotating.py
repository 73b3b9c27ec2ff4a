"""One image in the editor: its boxes and the open proposals, changed in the same ways."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from hdpm_core.data.dataset import Dataset, Label
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict


class Edits(Protocol):
    """Where changes go."""

    @property
    def dataset(self) -> Dataset | None: ...

    def labelling(self, image: str) -> Labelling: ...

    def apply(self, name: str, wanted: Mapping[str, Labelling]) -> bool:
        """Make one change, whose `name` completes "Undo …". False if it could not be kept."""


class Annotating:
    """A key names a label or a proposal. To change a proposal is to accept it, as changed.

    Each call is one step to undo, and boxes are pixel edges from 0:

        work = Annotating(edits, "photo7", learner.proposals(image))
        work.add(Label(new_label_key(), "cat", Box(12, 40, 96, 130)))
        work.finish(["cat", "dog"])  # accepts the proposals that are still open
    """

    def __init__(self, editing: Edits, image: str, proposals: Sequence[Proposal] = ()) -> None:
        self._editing, self.image = editing, image
        self.propose(proposals)

    def propose(self, proposals: Sequence[Proposal]) -> None:
        """In place of those before. One that stays keeps its key."""
        self._proposals = {f"proposal {p.class_name} {p.box}": p for p in proposals}

    def open_proposals(self) -> dict[str, Proposal]:
        return self._open_in(self._editing.labelling(self.image))

    def change(self, key: str, name: str, **fields: Any) -> str | None:
        """Returns the key that the box has afterwards, or None if the change could not be kept."""
        before = wanted = self._editing.labelling(self.image)
        if (proposal := self._proposals.get(key)) is not None:
            wanted = before.judged(Verdict.ACCEPT, proposal.subject(self.image))
            key, name = (proposal.replaces or wanted.labels[-1]).key, Verdict.ACCEPT
        wanted = wanted.changing(key, **fields)
        if fields.keys() & {"box", "class_name"}:
            wanted = self._replacing_proposals(wanted, key)
        return key if self._apply(name, wanted, answered=proposal) else None

    def add(self, label: Label) -> bool:
        wanted = self._editing.labelling(self.image).adding(label)
        return self._apply("new box", self._replacing_proposals(wanted, label.key))

    def finish(self, class_names: Sequence[str], beside: Iterable["Annotating"] = ()) -> bool:
        """Accept the open proposals, and mark the image complete for their classes and for these.

        The images `beside` it are finished too, in the same step.
        """
        wanted = {work.image: work._finished(class_names) for work in (self, *beside)}
        return self._editing.apply(f"finishing of {'a sheet' if len(wanted) > 1 else 'an image'}", wanted)

    def judge(self, verdict: Verdict, keys: Sequence[str]) -> bool:
        """To delete a proposed correction only turns it down. Its label stays."""
        wanted = self._editing.labelling(self.image)
        if verdict == Verdict.DELETE and self._proposals.keys() >= set(keys):
            verdict = Verdict.DISMISS
        for key in keys:
            proposal = self._proposals.get(key)
            subject = proposal.subject(self.image) if proposal else Subject(self.image, key)
            wanted = wanted.judged(verdict, subject)
        return self._apply(verdict, wanted)

    def _finished(self, class_names: Iterable[str]) -> Labelling:
        dataset, wanted = self._editing.dataset, self._editing.labelling(self.image)
        assert dataset is not None
        record, waiting = dataset.image(self.image), self.open_proposals().values()
        for proposal in waiting:
            wanted = wanted.judged(Verdict.ACCEPT, proposal.subject(self.image))
        marks = {name for name in class_names if not record.is_complete_for(name)}
        marks |= {proposal.class_name for proposal in waiting}
        return replace(wanted, complete_for=wanted.complete_for | marks)

    def _replacing_proposals(self, labelling: Labelling, key: str) -> Labelling:
        """A box that the user has drawn or changed takes the place of what is proposed for its object."""
        drawn = [label for label in labelling.labels if label.key == key]
        for proposal in self._open_in(labelling).values():
            if proposal.replaces is None and proposal.is_contradicted(drawn):
                labelling = labelling.judged(Verdict.DISMISS, proposal.subject(self.image))
        return labelling

    def _open_in(self, labelling: Labelling) -> dict[str, Proposal]:
        return {key: proposal for key, proposal in self._proposals.items() if proposal.is_open(labelling)}

    def _apply(self, name: str, wanted: Labelling, answered: Proposal | None = None) -> bool:
        """A proposal does not come back because the box that answered it is moved, relabelled or deleted."""
        waiting = self.open_proposals()
        uncovered = [
            (proposal.class_name, proposal.box)
            for key, proposal in self._open_in(wanted).items()
            if proposal.replaces is None and (key not in waiting or proposal is answered)
        ]
        wanted = replace(wanted, dismissed=(*wanted.dismissed, *uncovered))
        return self._editing.apply(name, {self.image: wanted})
