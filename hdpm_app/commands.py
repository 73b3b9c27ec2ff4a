"""The commands that menus, the toolbar and the pages share, with their keys."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from hdpm_app.state.folders import classes_name
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.cache_dialog import CacheDialog
from hdpm_app.widgets.controls import action
from hdpm_app.widgets.convert_dialog import ConvertDialog
from hdpm_app.widgets.export_dialog import ExportDialog
from hdpm_app.widgets.restore_dialog import RestoreDialog
from hdpm_app.widgets.weights_dialog import WeightsDialog
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import count
from hdpm_core.data.camera import Camera
from hdpm_core.data.images import IMAGE_SUFFIXES
from hdpm_core.data.project import Project
from hdpm_core.data.stream import Stream
from hdpm_core.data.video import is_video

if TYPE_CHECKING:
    from hdpm_core.model.model import Model

_SAVE, _KEEP = "Save and quit", "Quit and keep them"


class Commands(QObject):
    """Asks the user whatever a step needs, then leaves the step to the workspace."""

    def __init__(self, window: QWidget, workspace: Workspace) -> None:
        super().__init__(window)
        self._window, self._workspace = window, workspace
        editing = workspace.editing
        self.open_dataset = action(
            window, "Open &dataset…", self._open_dataset, "Ctrl+O", glyph="folder-image"
        )
        self.label_folder = action(
            window, "&Label a folder of photos…", self._label_folder, glyph="cursor-default-click-outline"
        )
        tip = "Copy photos, or the distinct frames of a video, into the open dataset"
        self.add_photos = action(
            window, "Add &photos or a video…", self._add_photos, glyph="image-plus-outline", tip=tip
        )
        self.open_model = action(
            window, "Open &model file…", self._open_model, "Ctrl+Shift+O", glyph="cube-outline"
        )
        self.open_run = action(window, "Open &run folder…", self._open_run, glyph="file-tree-outline")
        self.open_images = action(
            window, "Detect in &images…", self._open_images, "Ctrl+I", glyph="image-outline"
        )
        self.open_image_folder = action(
            window, "Detect in a &folder…", self._open_folder, glyph="folder-outline"
        )
        self.open_video = action(window, "Detect in a &video…", self._open_video, glyph="filmstrip")
        self.open_camera = action(window, "Detect &using the camera", self._open_camera, glyph="webcam")
        self.open_stream = action(window, "Detect in a &network camera…", self._open_stream, glyph="cctv")
        self.demo = action(window, "&Try the demo", self._try_demo, glyph="play-circle-outline")
        self.save_edits = action(
            window,
            "&Save edits",
            editing.save,
            "Ctrl+S",
            glyph="content-save-outline",
            tip="Write your edits into the dataset's annotation files",
        )
        self.discard_edits = action(window, "&Discard unsaved edits", editing.discard, glyph="restore")
        self.restore_dialog = RestoreDialog(window, workspace)
        self.restore = action(
            window, "R&estore earlier files…", self.restore_dialog.ask, glyph="backup-restore"
        )
        self.save_model = action(window, "Save model &as…", self._save_model, glyph="cube-send")
        # The first takes the model that Detect and Evaluate show, which may be an opened file.
        self.export_model, self.export_run = (
            action(window, "Export model as ONN&X…", export, glyph="export")
            for export in (
                lambda: self._export(workspace.detecting.model or workspace.training.model),
                lambda: self._export(workspace.training.model),
            )
        )
        self.export_dialog = ExportDialog(window, workspace)
        self.convert_dialog = ConvertDialog(window, workspace.jobs)
        self.convert_dialog.open_wanted.connect(self.open)
        editing.copy_wanted.connect(lambda: self._convert(saving=True))
        self.convert = action(window, "&Convert the dataset…", self._convert, glyph="swap-horizontal")
        self.cache_dialog = CacheDialog(window, workspace.jobs)
        self.cache = action(window, "Feature cac&he…", self.cache_dialog.ask, glyph="harddisk")
        self.weights_dialog = WeightsDialog(window, workspace.jobs)
        workspace.weights_wanted.connect(self.weights_dialog.ask)
        tip = "Choose the folder that now holds this run's images and labels"
        self.locate = action(
            window, "Locate the dataset…", self._locate, glyph="folder-search-outline", tip=tip
        )
        self.quit = action(window, "&Quit", self._quit, "Ctrl+Q")
        self.undo = action(window, "&Undo", editing.undo, "Ctrl+Z", glyph="undo")
        self.redo = action(window, "&Redo", editing.redo, "Ctrl+Shift+Z", "Ctrl+Y", glyph="redo")
        editing.changed.connect(self._refresh)
        workspace.training.model_changed.connect(self._refresh)
        workspace.detecting.model_changed.connect(self._refresh)
        self._refresh()

    def open(self, path: Path) -> None:
        """A model file opens beside training. Anything else takes its place."""
        if path.is_file() or self._may_replace_training():
            self._workspace.open(path)

    def drop(self, paths: list[Path], page: Page) -> None:
        """Images and videos go to Detect, as do folders dropped on that page. Anything else opens."""
        media = [
            path
            for path in paths
            if path.suffix.lower() in IMAGE_SUFFIXES
            or is_video(path)
            or (page == Page.DETECT and path.is_dir())
        ]
        if media:
            self._detect_in(media)
        if others := [path for path in paths if path not in media]:
            self.open(others[0])

    def _locate(self) -> None:
        if path := dialogs.ask_folder(self._window, "Choose the dataset that this run was trained on"):
            self._workspace.locate_dataset(path)

    def _quit(self) -> None:
        editing = self._workspace.editing
        answer: str | None = _KEEP
        if (dataset := editing.dataset) and dataset.edited_images and not editing.saving:
            project = Project(dataset.root)
            kept = project.remark or "They are kept in the dataset's folder, and will be here next time."
            answer = dialogs.ask_which(
                self._window,
                f"Your edits to {count(len(dataset.edited_images), 'image')} are not in the label files.",
                f"{kept} Other programs see them only once they are saved.",
                *[_SAVE] * (editing.saves_in_place and project.writable),
                _KEEP,
            )
        if answer == _SAVE:
            editing.save(then=self._window.close)
        elif answer == _KEEP:
            self._window.close()

    def _may_replace_training(self) -> bool:
        return self._workspace.training.live is None or dialogs.confirm_stopping(self._window)

    def _open_dataset(self) -> None:
        if path := dialogs.ask_folder(self._window, "Open a dataset, or a folder of images to label"):
            self.open(path)

    def _label_folder(self) -> None:
        if path := dialogs.ask_folder(self._window, "Choose the folder of photos to label"):
            self.open(path)

    def _add_photos(self) -> None:
        if paths := dialogs.ask_what_to_add(self._window):
            self._workspace.go_to(Page.DATASET)
            self._workspace.add_photos(paths)

    def _open_run(self) -> None:
        if path := dialogs.ask_folder(self._window, "Open the folder of a training run"):
            self.open(path)

    def _open_model(self) -> None:
        if path := dialogs.ask_model_file(self._window):
            self.open(path)

    def _open_images(self) -> None:
        if paths := dialogs.ask_images(self._window):
            self._detect_in(paths)

    def _open_folder(self) -> None:
        if path := dialogs.ask_folder(self._window, "Open a folder of images or videos"):
            self._detect_in([path])

    def _detect_in(self, paths: list[Path]) -> None:
        self._workspace.detecting.add_paths(paths)
        self._workspace.go_to(Page.DETECT)

    def _open_video(self) -> None:
        if path := dialogs.ask_video(self._window):
            self._detect_in([path])

    def _open_camera(self) -> None:
        self._workspace.go_to(Page.DETECT)
        self._workspace.detecting.playback.open_camera(Camera(0))

    def _open_stream(self) -> None:
        if (address := dialogs.ask_stream(self._window)) is not None:
            try:
                self._workspace.detecting.playback.open_camera(Stream(address))
            except HdpmError as error:
                self._workspace.failed.emit(str(error))
            else:
                self._workspace.go_to(Page.DETECT)

    def _try_demo(self) -> None:
        if self._may_replace_training():
            self._workspace.open_demo()

    def _save_model(self) -> None:
        model = self._workspace.training.model
        name = f"{classes_name(model.class_names if model else ())}.hdpm"
        if path := dialogs.ask_where_to_save(self._window, "Save the model", name):
            self._workspace.training.save_model(path)

    def _export(self, model: "Model | None") -> None:
        if not (model and model.exportable):
            self._workspace.failed.emit(
                "This model scans with sliding windows, and cannot be written as ONNX. "
                "On Train, choose “Accurate” or “Fast” and train anew."
            )
        else:
            self.export_dialog.ask(model)

    def _convert(self, *, saving: bool = False) -> None:
        if self._workspace.dataset is not None:
            self.convert_dialog.ask(self._workspace.dataset, saving=saving)

    def _refresh(self) -> None:
        editing = self._workspace.editing
        for command, verb, steps in (
            (self.undo, "&Undo", editing.done),
            (self.redo, "&Redo", editing.undone),
        ):
            command.setEnabled(bool(steps))
            command.setText(f"{verb} {steps[-1].name}" if steps else verb)
        self.save_edits.setEnabled(
            bool(editing.dataset and editing.dataset.edited_images) and not editing.saving
        )
        self.discard_edits.setEnabled(self.save_edits.isEnabled())
        self.restore.setEnabled(editing.dataset is not None and not editing.saving)
        self.add_photos.setEnabled(editing.dataset is not None)
        self.convert.setEnabled(editing.dataset is not None)
        self.save_model.setEnabled(self._workspace.training.model is not None)
        self.export_run.setEnabled(self.save_model.isEnabled())
        self.export_model.setEnabled(self.save_model.isEnabled() or bool(self._workspace.detecting.model))
