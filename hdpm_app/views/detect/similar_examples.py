"""Beside the photo: the chosen detection's sub-category, and the training examples nearest to it."""

from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from hdpm_app.state.jobs import CancellableTask
from hdpm_app.state.loading import tasks
from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import ElidedLabel, column, label
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_core.base.monitor import Monitor
from hdpm_core.evaluation.embeddings import SimilarExamples
from hdpm_core.metrics.calibration import score_text
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import Model
from hdpm_core.model.tree import UNFAMILIAR_ID, Sample, Tree
from hdpm_core.ops.detections import Detection

_SHOWN = 8


class SimilarExamplesPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._subject: tuple[Photo, Detection] | None = None
        # Studying a node's examples is slow, and goes on while the user moves from photo to photo.
        self._studying = CancellableTask(self, workspace.jobs)
        self._comparing = CancellableTask(self, workspace.jobs)
        self._studied: dict[tuple[str, str], SimilarExamples] = {}  # by class and node
        self.samples: list[Sample] = []
        self.heading, self.node = ElidedLabel(role="heading"), label(wrap=True)
        self.remark = label(role="muted", wrap=True)
        self.grid = ThumbnailGrid(workspace.pictures, self._describe, QSize(84, 84))
        self.grid.setAccessibleName("Nearest training examples")
        self.setLayout(column(self.heading, self.node, self.remark, self.grid, spacing=4, grow=self.grid))
        self.grid.activated.connect(lambda index: self._edit(self.samples[index.row()]))
        workspace.detecting.model_changed.connect(self._forget)

    def show_detection(self, photo: Photo, detection: Detection | None) -> None:
        subject = (photo, detection) if detection else None
        if subject != self._subject or subject is None:
            self._subject = subject
            self._refresh()

    def _refresh(self) -> None:
        self._comparing.cancel()
        if self._subject is None:
            self.heading.setText("No detection")
            self.node.clear()
            self._show([], "Each detection shows here with the training examples most like it.")
            return
        photo, detection = self._subject
        key = class_name, node_id = detection.class_name, detection.node_id
        self.heading.setText(f"{class_name} {score_text(detection.score, calibrated=True)}")
        model, tree = self._workspace.detecting.model, self._workspace.detector_tree(class_name)
        self.node.setText(f"Found by “{self._workspace.node_title(class_name, node_id)}”")
        if node_id == UNFAMILIAR_ID:
            self._show([], "It looks like none of the training boxes, so its confidence is cut to a tenth.")
            return
        if model is None or tree is None or node_id not in tree.nodes:
            self._show([], "A model file holds no training examples. Open its run folder to see them.")
            return
        self._show([], "Looking for the nearest training examples…")
        if (known := self._studied.get(key)) is not None:
            self._comparing.start(
                "Comparing",
                partial(known.nearest, photo, detection.box, _SHOWN),
                lambda samples: self._show(samples, _remark(known, samples)),
            )
        elif not self._studying.running:

            def take(examples: SimilarExamples) -> None:
                self._studied[key] = examples
                self._refresh()

            crowded = self._workspace.detecting.search.running
            self._studying.start("Studying", partial(_study, model, tree, node_id, crowded), take)

    def _show(self, samples: list[Sample], remark: str) -> None:
        self.samples = samples
        self.grid.set_captions([""] * len(samples))
        self.remark.setText(remark)

    def _describe(self, row: int) -> Thumbnail:
        sample = self.samples[row]
        return Thumbnail(Picture.of(sample), f"{sample.image}\nDouble-click to open it in the editor.")

    def _edit(self, sample: Sample) -> None:
        if (dataset := self._workspace.dataset) is not None and sample.image in dataset:
            self._workspace.edit_wanted.emit(sample.image, sample.box)

    def _forget(self) -> None:
        self._studying.cancel()
        self._studied, self._subject = {}, None
        self._refresh()


def _remark(known: SimilarExamples, nearest: list[Sample]) -> str:
    if not nearest:
        return "The photo cannot be read." if known.samples else "The training images have gone."
    if len(known.samples) < known.members:
        return f"Nearest among {len(known.samples):,} of its {known.members:,} training examples"
    return "Nearest training examples"


def _study(model: Model, tree: Tree, node_id: str, crowded: bool, monitor: Monitor) -> SimilarExamples:
    """Tasks take turns, so beside a search it is one task. Otherwise each example would wait for a photo."""
    study = partial(tasks.SimilarExamples.of, model, tree, monitor=monitor)
    (result,) = (monitor.map if crowded else map)(study, [node_id])
    return result
