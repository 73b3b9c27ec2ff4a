"""The boxes proposed for the open dataset: sent from other pages, found like one box, or learnt."""

from collections.abc import Container, Iterable, Mapping

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.finding_more import FindingMore
from hdpm_app.state.learning import Learning
from hdpm_app.state.workspace import Workspace
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.editing.proposals import Proposal, merged, renamed, takes_proposals
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.ops.detections import Detection


class Proposing(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.learning, self.finding = Learning(self, workspace), FindingMore(self, workspace)
        self._sent: dict[str, tuple[Proposal, ...]] = {}
        self._last_sent: list[str] = []
        workspace.editing.opened.connect(lambda: self._sent.clear())
        workspace.editing.class_replaced.connect(self._rename)
        self.learning.changed.connect(self.changed)
        self.finding.changed.connect(self.changed)

    def of(self, name: str, *, with_alike: bool = False) -> list[Proposal]:
        """Answered ones too, since undo may open them again. Those that were sent ignore the threshold."""
        if (dataset := self._workspace.dataset) is None or name not in dataset:
            return []
        if not takes_proposals(image := dataset.image(name)):
            return []
        learnt = self.learning.learner.proposals(image) if self.learning.enabled else []
        return merged(self._sent.get(name, ()), self._alike(image) if with_alike else (), learnt)

    def waiting(self, image: ImageRecord) -> list[Proposal]:
        return _open(self.of(image.name), image)

    def waiting_alike(self, image: ImageRecord) -> list[Proposal]:
        return _open(self._alike(image), image)

    def images(self) -> list[str]:
        """Those that may have proposals."""
        return list(dict.fromkeys((*self._sent, *self.learning.learner.predictions.by_image)))

    def sent_and_waiting(self, but: Container[str]) -> list[str]:
        """The unfinished images among those last sent from another page, in their order."""
        dataset, pool = self._workspace.dataset, self.learning.learner.pool
        names = (name for name in self._last_sent if name not in but)
        images = (dataset.image(name) for name in names if name in dataset) if dataset else ()
        wanted = (e for e in images if takes_proposals(e) and not (e.curation.removed or pool.is_finished(e)))
        return [e.name for e in wanted if _open(self._sent.get(e.name, ()), e)]

    def add(self, detections: Mapping[str, Iterable[Detection]]) -> None:
        calibrated = (model := self._workspace.detecting.model) is None or model.calibrated
        self._last_sent = list(detections)
        self._sent |= {
            image: tuple(
                Proposal(det.class_name, det.box, det.score if calibrated else None) for det in found
            )
            for image, found in detections.items()
        }
        self.changed.emit()

    def _alike(self, image: ImageRecord) -> list[Proposal]:
        return self.learning.learner.worth_showing(self.finding.found.get(image.name, ()), image)

    def _rename(self, old: str, new: str) -> None:
        self._sent = {image: renamed(found, old, new) for image, found in self._sent.items()}
        self.changed.emit()


def _open(proposals: Iterable[Proposal], image: ImageRecord) -> list[Proposal]:
    return [proposal for proposal in proposals if proposal.is_open(Labelling.of(image))]
