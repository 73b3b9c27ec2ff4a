"""What can be done to the selected images as wholes: their split, their tags, and taking them out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QApplication, QMenu, QWidget

from hdpm_app.state.wording import SPLIT_NAMES
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import action, menu_text
from hdpm_core.base.wording import count, some
from hdpm_core.data.dataset import SPLITS, Curation, ImageRecord
from hdpm_core.data.leakage import parted_copies

WITH_COPIES, WITHOUT_COPIES = "Move them too", "Leave them"


class ImageMenu(QMenu):
    def __init__(self, owner: QWidget, workspace: Workspace, selected: Callable[[], list[str]]) -> None:
        """Its keys work while `owner` is on screen."""
        super().__init__(owner)
        self._owner, self._workspace, self._selected = owner, workspace, selected
        self.moves = {
            split: action(owner, f"Move to the {SPLIT_NAMES[split]} split", partial(self._move, split))
            for split in SPLITS
        }
        self.moves[""] = action(owner, "Back to the original split", partial(self._move, ""))
        self.tag = action(owner, "Tag the images…", self._tag, "Ctrl+T", glyph="tag-plus-outline")
        self._untag = QMenu("Remove a tag", self)
        tip = "Leave the selected images out of training and evaluation. Their files stay"
        self.take_out = action(
            owner, "Take out of the dataset", self._take_out, "Ctrl+Del", glyph="image-remove", tip=tip
        )
        self.put_back = action(owner, "Put back into the dataset", self._put_back, glyph="restore")
        self.addActions([*self.moves.values()])
        self.addSeparator()
        self.addActions([self.tag, self._untag.menuAction()])
        self.addSeparator()
        self.addActions([self.take_out, self.put_back])
        self.addSeparator()
        self.addAction("Copy the path", self._copy_paths)
        self.addAction("Show the folder", self._reveal)
        self.aboutToShow.connect(self._offer)

    def _images(self) -> list[ImageRecord]:
        dataset = self._workspace.dataset
        return [dataset.image(name) for name in self._selected()] if dataset else []

    def _offer(self) -> None:
        images = self._images()
        for split in SPLITS:
            self.moves[split].setEnabled(any(image.split != split for image in images))
        self.moves[""].setEnabled(any(image.curation.split for image in images))
        self.put_back.setEnabled(any(image.curation.removed for image in images))
        self._untag.clear()
        for tag in sorted({tag for image in images for tag in image.curation.tags}):
            self._untag.addAction(menu_text(tag), partial(self._remove_tag, tag))
        self._untag.setEnabled(not self._untag.isEmpty())

    def _curate(self, step: str, names: Sequence[str], change: Callable[[Curation], Curation]) -> bool:
        editing = self._workspace.editing
        before = {name: editing.labelling(name) for name in names}
        wanted = {name: replace(old, curation=change(old.curation)) for name, old in before.items()}
        return bool(names) and editing.apply(step, wanted, bulk=True)

    def _move(self, split: str) -> None:
        names, dataset = self._selected(), self._workspace.dataset
        if split and dataset and (copies := parted_copies(dataset.images, set(names), split)):
            question = f"{count(len(copies), 'other image')} would be left with a near-copy across the split."
            details = f"{some(copies)}. A test image that is nearly a training image makes AP look too good."
            answer = dialogs.ask_which(self._owner, question, details, WITH_COPIES, WITHOUT_COPIES)
            if answer is None:
                return
            names += copies * (answer == WITH_COPIES)
        self._curate("change of split", names, lambda old: replace(old, split=split, removed=False))

    def _tag(self) -> None:
        names, dataset = self._selected(), self._workspace.dataset
        if (
            names
            and dataset
            and (tag := dialogs.ask_tag(self._owner, sorted(dataset.census.tags), len(names)))
        ):
            self._curate("tagging", names, lambda old: replace(old, tags=old.tags | {tag}))

    def _remove_tag(self, tag: str) -> None:
        self._curate("removal of a tag", self._selected(), lambda old: replace(old, tags=old.tags - {tag}))

    def _take_out(self) -> None:
        if self._curate("taking out", names := self._selected(), lambda old: replace(old, removed=True)):
            self._workspace.told.emit(
                f"Took {count(len(names), 'image')} out of the dataset. No file is deleted, "
                "and the filter “Taken out” lists them."
            )

    def _put_back(self) -> None:
        self._curate("putting back", self._selected(), lambda old: replace(old, removed=False))

    def _copy_paths(self) -> None:
        QApplication.clipboard().setText("\n".join(str(image.path) for image in self._images()))

    def _reveal(self) -> None:
        for image in self._images()[:1]:
            if not dialogs.reveal(image.path.parent):
                self._workspace.told.emit(f"No file manager answered. The image is in {image.path.parent}.")
