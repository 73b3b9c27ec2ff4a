"""Images, a video or a camera in, detections out, with a threshold that acts at once."""

from functools import partial

from PySide6.QtCore import QSize, QSizeF
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QMenu, QPushButton, QStackedWidget, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.views import navigation
from hdpm_app.views.detect import export_actions
from hdpm_app.views.detect.class_counts import ClassCounts
from hdpm_app.views.detect.similar_examples import SimilarExamplesPanel
from hdpm_app.views.detect.threshold import ThresholdBar
from hdpm_app.views.detect.video_chooser import VideoChooser
from hdpm_app.views.detect.video_panel import VideoPanel
from hdpm_app.views.detect.view import DetectionView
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
    row,
    splitter,
    tool,
)
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_app.widgets.model_chooser import model_chooser
from hdpm_app.widgets.painting import Badge
from hdpm_app.widgets.status import Activity, ContentOrAdvice
from hdpm_core.base.wording import count
from hdpm_core.data.boxes import Box
from hdpm_core.data.camera import Camera
from hdpm_core.export.forms import EXPORTS, VIDEO_EXPORTS
from hdpm_core.model.inference import Photo

_ZOOMS = {"Usual sizes": 1.0, "Down to ½ size": 2.0, "Down to ¼ size": 4.0, "Down to ⅛ size": 8.0}


class DetectPage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace, self._detecting = workspace, workspace.detecting
        self._header = self._make_header(commands)
        self._open = navigation.open_model(commands)
        self._go = navigation.go_to_train(workspace)
        self._add = button(
            "Open images…", "image-outline", "Choose images", commands.open_images.trigger, primary=True
        )
        self._try = self._test_button("Try the test images")
        self._fetch = navigation.get_network(workspace)
        self._photos = splitter(self._make_gallery(), self._make_viewer(), (290, 880))
        self.video = VideoPanel(workspace)
        self._content = content = QStackedWidget()
        content.addWidget(self._photos)
        content.addWidget(self.video)
        self.stack = ContentOrAdvice(
            content, "image-search-outline", self._go, self._open, self._add, self._try, self._fetch
        )
        self.videos = VideoChooser(self._detecting)
        self.setLayout(
            column(self._header, self.videos, self.stack, margin=PAGE_MARGIN, spacing=10, grow=self.stack)
        )

        self._detecting.photos_changed.connect(self._list_photos)
        for signal in (
            self.grid.chosen,
            self.view.chosen_changed,
            self._detecting.changed,
            self._detecting.model_changed,
            self._detecting.playback.source_changed,
            self._detecting.playback.opening.changed,
            workspace.editing.opened,
            workspace.training.begun,
        ):
            signal.connect(self._refresh)

    def _make_header(self, commands: Commands) -> QWidget:
        workspace = self._workspace
        images = button(
            "Images…", "image-plus-outline", "Add images, or drop them here", commands.open_images.trigger
        )
        folder = button(
            "Folder…",
            "folder-plus-outline",
            "Add every image and video in a folder",
            commands.open_image_folder.trigger,
        )
        video = button("Video…", "filmstrip", "Open a video, or drop it here", commands.open_video.trigger)
        self.camera = button(
            "Camera", "webcam", "Switch the camera on, and detect live", commands.open_camera.trigger
        )
        self.test_images = self._test_button("Test images")
        self.models = model_chooser(workspace)
        self.models.setMaximumWidth(220)
        self.sizes = chooser(
            "The sizes of object to look for. The usual ones are those of training, with a wide margin. "
            "Each step down takes up to four times as long."
        )
        for text, zoom in _ZOOMS.items():
            self.sizes.addItem(text, zoom)
        self.sizes.activated.connect(lambda place: self._detecting.set_zoom(self.sizes.itemData(place)))
        self.export = button(
            "Export", "export-variant", "Write the detections above the threshold, or the model"
        )
        self.export.setProperty("role", "menu")
        self._image_forms, self._video_forms = QMenu(self), QMenu(self)
        for menu, forms, export in (
            (self._image_forms, EXPORTS, export_actions.export),
            (self._video_forms, VIDEO_EXPORTS, export_actions.export_video),
        ):
            for to, form in forms.items():
                menu.addAction(f"{form.title}…", partial(export, self, workspace, to))
            menu.addSeparator()
            menu.addAction(commands.export_model)
        self.export.setMenu(self._image_forms)
        settings = row(label("Model", "muted"), self.models, self.sizes)
        return holder(
            row(images, folder, video, self.camera, self.test_images, STRETCH, settings, self.export)
        )

    def _test_button(self, text: str) -> QPushButton:
        return button(text, "image-multiple-outline", "Add the dataset's test split", self._add_tests)

    def _make_gallery(self) -> QWidget:
        detecting = self._detecting
        self.summary = ElidedLabel(role="heading")
        self.searching, self.exporting = Activity(detecting.search), Activity(detecting.exporting)
        self.resume = tool(
            action(self, "Go on", detecting.resume, glyph="play", tip="Search the remaining images"),
            text=True,
        )
        clear = tool(action(self, "Empty the list", detecting.clear, glyph="playlist-remove"))
        self._outcome = holder(row(self.summary, self.resume, clear, spacing=2, grow=self.summary))
        self.grid = ThumbnailGrid(self._workspace.pictures, self.describe, QSize(124, 116))
        self.grid.setAccessibleName("Images to detect in")
        self.counts = ClassCounts(self._workspace.class_colour)
        self.send = button(
            "Send to editor",
            "square-edit-outline",
            "For images that the dataset has: offer their detections as boxes to accept or dismiss",
            lambda: export_actions.send_to_editor(self, self._workspace),
        )
        self.add_all = button(
            "Add to dataset",
            "image-plus-outline",
            "Copy these images into the open dataset, with their detections as boxes to accept or correct",
            lambda: export_actions.add_to_dataset(self._workspace, detecting.photos),
        )
        outlets = row(self.send, self.add_all, spacing=4)
        return panel(
            self.searching,
            self._outcome,
            self.exporting,
            self.counts,
            self.grid,
            outlets,
            grow=self.grid,
            margin=10,
        )

    def _make_viewer(self) -> QWidget:
        self.view = view = DetectionView(self._workspace)
        self.title = ElidedLabel(role="heading")
        steps = (
            action(view, "Previous image", lambda: self.grid.step(-1), "A", glyph="chevron-left"),
            action(view, "Next image", lambda: self.grid.step(1), "D", glyph="chevron-right"),
            action(view, "Next image with a detection", self._skip, "Shift+D", glyph="chevron-double-right"),
        )
        self._next_box = action(view, "Next detection", lambda: view.step(1), "S", glyph="select-multiple")
        fit = action(view, "Fit the image", view.fit, "Ctrl+F", glyph="fit-to-screen-outline")
        add = action(
            view,
            "Add this image to the dataset",
            lambda: export_actions.add_to_dataset(self._workspace, [self._photo()]),
            "F",
            glyph="image-plus-outline",
        )
        self.parts = QCheckBox("Show parts")
        self.parts.setChecked(True)
        self.parts.setToolTip("Outline where each part of the chosen detection settled")
        self.parts.toggled.connect(self._refresh)
        self.threshold = ThresholdBar(self._detecting)
        self.similar = SimilarExamplesPanel(self._workspace)
        heading = row(
            *map(tool, steps),
            self.title,
            self.parts,
            tool(self._next_box),
            tool(add),
            tool(fit),
            spacing=4,
            grow=self.title,
        )
        middle = row(view, self.similar, spacing=10, grow=view)
        return panel(heading, middle, self.threshold, grow=middle, margin=8)

    def showEvent(self, event: QShowEvent) -> None:
        self._detecting.watch(True)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._detecting.watch(False)

    def describe(self, place: int) -> Thumbnail:
        detecting = self._detecting
        photo = detecting.photos[place]
        picture = Picture(photo.path, photo.upright)
        if photo in detecting.failures:
            return Thumbnail(picture, detecting.failures[photo], [Badge("failed", "bad")])
        if (prediction := detecting.predictions.get(photo)) is None:
            return Thumbnail(picture, str(photo.path), [Badge("waiting", "muted")])
        shown = prediction.detections.above(detecting.thresholds)
        boxes = [Box(*row) for row in shown.xyxy.tolist()]
        inks = list(map(self._workspace.class_colour, shown.class_name.tolist()))
        badges = [Badge(f"{len(boxes)} found", "good")] if boxes else []
        return Thumbnail(picture, str(photo.path), badges, boxes, prediction.size[0], inks=inks)

    def _photo(self) -> Photo:
        return self._detecting.photos[self.grid.chosen_row() or 0]

    def _add_tests(self) -> None:
        """Also those that are not labelled yet, since detecting needs no labels."""
        images = self._workspace.dataset.images if self._workspace.dataset else ()
        if photos := [Photo(image.path, image.upright) for image in images if image.split == "test"]:
            self._detecting.add(photos)
        else:
            self._workspace.failed.emit("The dataset has no test images. Press “Images…” to choose others.")

    def _skip(self) -> None:
        later = range((self.grid.chosen_row() or 0) + 1, self.grid.count())
        if (place := next((place for place in later if self.describe(place).boxes), None)) is None:
            self._workspace.told.emit("No later image has a detection above the threshold.")
        else:
            self.grid.choose(place)

    def _list_photos(self) -> None:
        self.view.show_picture(None)
        self.grid.set_captions([photo.path.name for photo in self._detecting.photos])
        self.grid.choose(0)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        detecting, model = self._detecting, self._detecting.model
        self._header.setVisible(model is not None or self._workspace.training.live is not None)
        self.test_images.setVisible(self._workspace.dataset is not None)
        playback = detecting.playback
        source, settled = playback.source, bool(detecting.predictions) and not detecting.search.running
        self.camera.setEnabled(model is not None)
        self.export.setText("Record" if isinstance(source, Camera) else "Export")
        self.export.setMenu(self._image_forms if source is None else self._video_forms)
        self.export.setEnabled((settled or playback.search is not None) and not detecting.exporting.running)
        self.send.setEnabled(settled)
        self.add_all.setEnabled(settled)
        if model is None or playback.opening.running or (source is None and not detecting.photos):
            self._advise()
            return
        self.stack.show_content()
        self._content.setCurrentWidget(self._photos if source is None else self.video)
        if source is not None:
            self.video.threshold.refresh()
            self.video.refresh()
            return
        self.threshold.refresh()
        self.view.calibrated, self.view.with_parts = model.calibrated, self.parts.isChecked()
        self.similar.setVisible(model.calibrated)
        self._summarise()
        self._show_photo(self._photo())
        self.grid.redraw()

    def _summarise(self) -> None:
        detecting = self._detecting
        self._outcome.setVisible(not detecting.search.running)
        if not detecting.search.running:
            self.resume.setVisible(not detecting.complete)
            found = f"{detecting.count_shown():,} found in {count(len(detecting.predictions), 'image')}"
            self.summary.setText(found + f", {len(detecting.failures):,} failed" * bool(detecting.failures))

    def _show_photo(self, photo: Photo) -> None:
        detecting = self._detecting
        prediction, shown = detecting.predictions.get(photo), detecting.shown(photo)
        self.view.show_detections(shown)
        here = prediction.detections.above(detecting.thresholds).counts() if prediction else {}
        self.counts.show_counts(here, detecting.class_counts())
        self.view.show_picture(
            Picture.large(photo.path, photo.upright), QSizeF(*prediction.size) if prediction else None
        )
        self.similar.show_detection(photo, self.view.chosen if self.view.calibrated else None)
        self.parts.setVisible(any(detection.parts for detection in shown))
        self._next_box.setEnabled(len(shown) > 1)
        if prediction is None:
            outcome = "detecting…" if detecting.search.running else "not searched yet"
        else:
            outcome = f"{len(shown)} found" if shown else "nothing above the threshold"
        self.title.setText(detecting.failures.get(photo, f"{photo.path.name}: {outcome}"))

    def _advise(self) -> None:
        waiting = f" {count(len(self._detecting.photos), 'image')} waiting." if self._detecting.photos else ""
        if self._detecting.playback.source is not None:
            waiting = " The video or camera is waiting."
        if (opening := self._detecting.playback.opening.progress) is not None:
            self.stack.advise(f"{opening.task}…", "Its frames are being counted.")
        elif self._detecting.model is not None:
            offers = [self._add] if self._workspace.dataset is None else [self._add, self._try]
            self.stack.advise(
                "The model is ready", "Drop images, a folder or a video here to detect in them.", *offers
            )
        elif self._workspace.training.model is not None:
            self.stack.advise(*navigation.NETWORK_MISSING, self._fetch)
        elif self._workspace.training.live is not None:
            self.stack.advise(
                "Training has just begun", f"Detection starts once the first node is trained.{waiting}"
            )
        else:
            self.stack.advise(
                "No model yet", f"Train a model, or open one that you have.{waiting}", self._go, self._open
            )
