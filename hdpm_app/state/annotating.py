"""One image in the editor: its boxes and the open proposals, changed in the same ways."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hdpm_app.state.editing import Editing
from hdpm_core.data.dataset import Label
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict


class Annotating:
    """A key names a label or a proposal. To change a proposal is to accept it, as changed."""

    def __init__(self, editing: Editing, image: str, proposals: Sequence[Proposal] = ()) -> None:
        self._editing, self.image = editing, image
        self.propose(proposals)

    def propose(self, proposals: Sequence[Proposal]) -> None:
        """In place of those before."""
        self._proposals = {f"proposal {place}": each for place, each in enumerate(proposals)}

    def open_proposals(self) -> dict[str, Proposal]:
        return self._open_in(self._editing.labelling(self.image))

    def change(self, key: str, name: str, **fields: Any) -> str | None:
        """Returns the key that the box has afterwards, or None if the change could not be kept."""
        before = wanted = self._editing.labelling(self.image)
        if (proposal := self._proposals.get(key)) is not None:
            wanted = before.judged(Verdict.ACCEPT, proposal.subject(self.image))
            key, name = (proposal.replaces or wanted.labels[-1]).key, Verdict.ACCEPT
        return key if self._apply(name, wanted.changing(key, **fields), answered=proposal) else None

    def add(self, label: Label) -> bool:
        return self._apply("new box", self._editing.labelling(self.image).adding(label))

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

    def _open_in(self, labelling: Labelling) -> dict[str, Proposal]:
        return {key: each for key, each in self._proposals.items() if each.is_open(labelling)}

    def _apply(self, name: str, wanted: Labelling, answered: Proposal | None = None) -> bool:
        """A proposal does not come back because the box that answered it is moved, relabelled or deleted."""
        waiting = self.open_proposals()
        uncovered = [
            (each.class_name, each.box)
            for key, each in self._open_in(wanted).items()
            if each.replaces is None and (key not in waiting or each is answered)
        ]
        wanted = replace(wanted, dismissed=(*wanted.dismissed, *uncovered))
        return self._editing.apply(name, {self.image: wanted})
