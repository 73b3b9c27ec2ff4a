"""Images in, detections out, with a threshold that acts at once."""

from PySide6.QtCore import QSize, QSizeF, Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QMenu, QSlider, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.detecting import Photo
from hdpm_app.state.pictures import Picture
from hdpm_app.state.wording import count
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views.detect.view import DetectionView, confidence
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import (
    PAGE_MARGIN,
    STRETCH,
    ElidedLabel,
    action,
    button,
    chooser,
    column,
    holder,
    label,
    panel,
    progress_bar,
    row,
    splitter,
    tool,
)
from hdpm_app.widgets.empty import ContentOrAdvice
from hdpm_app.widgets.grid import ThumbnailGrid, Tile
from hdpm_app.widgets.painting import Badge
from hdpm_core.base.errors import HdpmError

_STEPS = 100  # of the slider, per unit of score
_HIGHEST_MARGIN = 2.0


class DetectPage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace, self._detecting = workspace, workspace.detecting
        self._header = self._make_header(commands)
        self.summary, self._bar = ElidedLabel(role="heading"), progress_bar()
        self.grid = ThumbnailGrid(workspace.pictures, self.describe, QSize(140, 126))
        clear = action(self, "Empty the list", self._detecting.clear, glyph="playlist-remove")
        gallery = panel(
            row(self.summary, tool(clear), grow=self.summary), self._bar, self.grid, grow=self.grid, margin=10
        )

        self._open = button(
            "Open model…", "cube-outline", "A .hdpm or .mat file", commands.open_model.trigger
        )
        self._go = button(
            "Go to Train", "arrow-left", "Train a detector", lambda: workspace.go_to(Page.TRAIN), primary=True
        )
        self._add = button(
            "Open images…", "image-outline", "Choose images", commands.open_images.trigger, primary=True
        )
        content = splitter(gallery, self._make_viewer(), (320, 860))
        self.stack = ContentOrAdvice(content, "image-search-outline", self._go, self._open, self._add)
        self.setLayout(column(self._header, self.stack, margin=PAGE_MARGIN, spacing=10, grow=self.stack))

        self.grid.chosen.connect(self._refresh)
        self._detecting.photos_changed.connect(self._list_photos)
        self._detecting.model_changed.connect(self._show_model)
        for signal in (self._detecting.changed, workspace.editing.opened, workspace.training.begun):
            signal.connect(self._refresh)

    def _make_header(self, commands: Commands) -> QWidget:
        self.models = chooser("The model to detect with")
        self.models.setPlaceholderText("None yet")
        self.models.activated.connect(
            lambda place: self._detecting.prefer_opened(self.models.itemData(place))
        )
        self.test_images = button(
            "Test images", "image-multiple-outline", "Add the dataset's test split", self._add_tests
        )
        self.export = button("Export", "export-variant", "Write the detections above the threshold to a file")
        self.export.setProperty("role", "menu")
        formats = QMenu(self)
        formats.addAction("As JSON…", lambda: self._export("detections.json"))
        formats.addAction("As CSV…", lambda: self._export("detections.csv"))
        self.export.setMenu(formats)
        return holder(
            row(
                button(
                    "Images…",
                    "image-plus-outline",
                    "Add images, or drop them here",
                    commands.open_images.trigger,
                ),
                button(
                    "Folder…",
                    "folder-plus-outline",
                    "Add every image in a folder",
                    commands.open_image_folder.trigger,
                ),
                self.test_images,
                STRETCH,
                label("Model", "muted"),
                self.models,
                self.export,
            )
        )

    def _make_viewer(self) -> QWidget:
        self.view = view = DetectionView(self._workspace.pictures)
        self.title = ElidedLabel(role="heading")
        previous = action(view, "Previous", lambda: self.grid.step(-1), "A", glyph="chevron-left")
        following = action(view, "Next", lambda: self.grid.step(1), "D", glyph="chevron-right")
        fit = action(view, "Fit the image", view.fit, "Ctrl+F", glyph="fit-to-screen-outline")
        self.parts = QCheckBox("Show parts")
        self.parts.setChecked(True)
        self.parts.setToolTip("Outline where each part of the model settled")
        self.parts.toggled.connect(self._refresh)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("Threshold")
        self.slider.setToolTip("Lower it to find more objects, raise it for fewer false alarms")
        self.slider.valueChanged.connect(lambda value: self._detecting.set_threshold(value / _STEPS))
        self.threshold = label(role="heading")
        self.threshold.setFixedWidth(48)
        self._reset = action(
            view,
            "Reset",
            lambda: self._detecting.set_threshold(None),
            glyph="restore",
            tip="The model's own threshold",
        )
        return panel(
            row(
                tool(previous), tool(following), self.title, self.parts, tool(fit), spacing=4, grow=self.title
            ),
            view,
            row(
                label(" Threshold", "muted"),
                self.slider,
                self.threshold,
                tool(self._reset, text=True),
                grow=self.slider,
            ),
            grow=view,
            margin=8,
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._detecting.watch(True)
        self._show_model()

    def hideEvent(self, event: QHideEvent) -> None:
        self._detecting.watch(False)

    def describe(self, place: int) -> Tile:
        photo = self._detecting.photos[place]
        picture, finding = Picture(photo.path, photo.upright), self._detecting.findings.get(photo)
        if finding is None:
            return Tile(picture, str(photo.path), [Badge("waiting", "muted")])
        if finding.failure is not None:
            return Tile(picture, finding.failure, [Badge("failed", "bad")])
        boxes = [each.box for each in self._detecting.shown(photo)]
        badges = [Badge(f"{len(boxes)} found", "good")] if boxes else []
        return Tile(picture, str(photo.path), badges, boxes, finding.size[0])

    def _add_tests(self) -> None:
        if (dataset := self._workspace.dataset) is not None:
            try:
                self._detecting.add([Photo(image.path, image.upright) for image in dataset.split("test")])
            except HdpmError as error:
                self._workspace.failed.emit(str(error))

    def _export(self, name: str) -> None:
        if path := dialogs.ask_where_to_save(self, "Export the detections", name):
            self._detecting.export(path)

    def _list_photos(self) -> None:
        self.view.show_picture(None)
        self.grid.set_captions([photo.path.name for photo in self._detecting.photos])
        self.grid.choose(0)

    def _show_model(self) -> None:
        detecting = self._detecting
        self.models.clear()
        if detecting.trained is not None:
            state = "" if self._workspace.training.finished else ", unfinished"
            self.models.addItem(f"{', '.join(detecting.trained.class_names)} (this run{state})", False)
        if detecting.opened is not None:
            self.models.addItem(detecting.opened[0].name, True)
        self.models.setCurrentIndex(self.models.findData(detecting.model is not detecting.trained))
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        detecting, model = self._detecting, self._detecting.model
        self._header.setVisible(model is not None or self._workspace.training.live is not None)
        self.models.setEnabled(model is not None)
        self.test_images.setVisible(self._workspace.dataset is not None)
        self.export.setEnabled(bool(detecting.photos) and detecting.complete)
        if model is None or not detecting.photos:
            self._advise()
            return
        self.stack.show_content()
        class_name = self._workspace.class_name
        threshold = detecting.threshold(
            class_name if class_name in model.class_names else model.class_names[0]
        )
        self.slider.blockSignals(True)
        self.slider.setRange(
            round(detecting.floor * _STEPS), round((1 if model.calibrated else _HIGHEST_MARGIN) * _STEPS)
        )
        self.slider.setValue(round(threshold * _STEPS))
        self.slider.blockSignals(False)
        self.threshold.setText(confidence(threshold, model.calibrated))
        self._reset.setEnabled(detecting.chosen_threshold is not None)
        self.view.calibrated, self.view.with_parts = model.calibrated, self.parts.isChecked()
        self._show_progress()
        self._show_photo(detecting.photos[self.grid.chosen_row() or 0])
        self.grid.redraw()

    def _show_progress(self) -> None:
        detecting = self._detecting
        done, total = len(detecting.findings), len(detecting.photos)
        self._bar.setVisible(done < total)
        self._bar.setRange(0, total)
        self._bar.setValue(done)
        if done < total:
            self.summary.setText(f"Detecting: {done:,} of {total:,}")
            return
        found = sum(len(detecting.shown(photo)) for photo in detecting.photos)
        failed = sum(each.failure is not None for each in detecting.findings.values())
        self.summary.setText(
            f"{found:,} found in {count(total - failed, 'image')}" + f", {failed} failed" * bool(failed)
        )

    def _show_photo(self, photo: Photo) -> None:
        finding, shown = self._detecting.findings.get(photo), self._detecting.shown(photo)
        self.view.detections = shown
        self.view.show_picture(
            Picture.large(photo.path, photo.upright),
            QSizeF(*finding.size) if finding and not finding.failure else None,
        )
        outcome = f"{len(shown)} found" if shown else "nothing above the threshold"
        heading = f"{photo.path.name}: {outcome if finding else 'detecting…'}"
        self.title.setText(finding.failure if finding and finding.failure else heading)

    def _advise(self) -> None:
        waiting = f" {count(len(self._detecting.photos), 'image')} waiting." if self._detecting.photos else ""
        if self._detecting.model is not None:
            self.stack.advise(
                "Drop images here", "Drop images or a folder on this page to detect in them.", self._add
            )
        elif self._workspace.training.live is not None:
            self.stack.advise(
                "Training has just begun", f"Detection starts once the first node is trained.{waiting}"
            )
        else:
            self.stack.advise(
                "No model yet", f"Train a model, or open one that you have.{waiting}", self._go, self._open
            )
