"""Images, a video or a camera in, detections and counts out, with a threshold that acts at once."""

from functools import partial

from PySide6.QtCore import QSizeF, Qt
from PySide6.QtGui import QHideEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QMenu, QPushButton, QStackedWidget, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.counting import path_of
from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.views import navigation
from hdpm_app.views.detect import export_actions
from hdpm_app.views.detect.side import SidePanel
from hdpm_app.views.detect.table import CountTable
from hdpm_app.views.detect.threshold import ThresholdBar
from hdpm_app.views.detect.unfamiliar import UnfamiliarDialog
from hdpm_app.views.detect.video_panel import VideoPanel
from hdpm_app.views.detect.view import BOX, DetectionView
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
    row,
    splitter,
    tool,
)
from hdpm_app.widgets.model_chooser import model_chooser
from hdpm_app.widgets.status import Activity, ContentOrAdvice
from hdpm_core.base.wording import count
from hdpm_core.counting.counts import Correction
from hdpm_core.data.boxes import Box
from hdpm_core.data.camera import Camera
from hdpm_core.export.forms import EXPORTS, VIDEO_EXPORTS
from hdpm_core.model.inference import Photo

_SCALES = {
    "Usual sizes": ("auto", 1.0),
    "Up to double size": ("auto", 0.5),
    "Down to ½ size": ("auto", 2.0),
    "Down to ¼ size": ("auto", 4.0),
    "Down to ⅛ size": ("auto", 8.0),
    "Fit scale": ("fit", 1.0),
    "Native scale": ("native", 1.0),
    "Native, zoom ×0.5": ("native", 0.5),
    "Native, zoom ×2": ("native", 2.0),
}


class DetectPage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace, self._detecting, self._counting = workspace, workspace.detecting, workspace.counting
        self._added_class = ""
        self._header = self._make_header(commands)
        self._open = navigation.open_model(commands)
        self._go = navigation.go_to_train(workspace)
        self._add = button(
            "Open images…", "image-outline", "Choose images", commands.open_images.trigger, primary=True
        )
        self._try = self._test_button("Try the test images")
        self._fetch = navigation.get_network(workspace)
        self.video = VideoPanel(workspace)
        self._content = QStackedWidget()
        self._gallery, self._viewer = self._make_gallery(), self._make_viewer()
        self._content.addWidget(self._viewer)
        self._content.addWidget(self.video)
        edits = row(
            tool(self.add_box, text=True),
            tool(self.remove_box, text=True),
            STRETCH,
            tool(self.take_back),
            spacing=0,
        )
        self.side = SidePanel(workspace, holder(edits), self.video.lanes)
        panes = splitter(self._gallery, splitter(self._content, self.side, (590, 240)), (340, 840))
        self.stack = ContentOrAdvice(
            panes, "image-search-outline", self._go, self._open, self._add, self._try, self._fetch
        )
        self.setLayout(column(self._header, self.stack, margin=PAGE_MARGIN, spacing=10, grow=self.stack))

        playback = self._detecting.playback
        self.table.chosen_changed.connect(self._show_chosen)
        self._detecting.photos_changed.connect(lambda: self.view.show_picture(None))
        self.side.plan.drawing_wanted.connect(
            lambda kind: (self.video.view if playback.source else self.view).draw(kind)
        )
        self.side.events.chosen.connect(lambda place: self.video.go_to(self.side.events.events[place]))
        playback.source_changed.connect(self._focus_video)
        playback.changed.connect(lambda: self.side.show_counts(self.table.chosen))
        for signal in (
            self.view.chosen_changed,
            self.side.tabs.currentChanged,
            self._counting.changed,
            self._counting.listed,
            self._counting.plan_changed,
            self._detecting.changed,
            self._detecting.model_changed,
            playback.source_changed,
            playback.opening.changed,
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
        stream = tool(commands.open_stream)
        self.test_images = self._test_button("Test images")
        self.models = model_chooser(workspace)
        self.models.setMaximumWidth(220)
        self.sizes = chooser(
            "The sizes of object to look for. The usual ones are those of training, with a wide margin. "
            "Each step down takes up to four times as long. For a large picture HDPM chooses the scale, "
            "unless you do: Fit reduces it whole, and Native searches its pixels in tiles."
        )
        self.sizes.addItems(list(_SCALES))
        self.sizes.activated.connect(lambda: self._detecting.set_scale(*_SCALES[self.sizes.currentText()]))
        self.export = button("Export", "export-variant", "Write the counts, the detections, or the model")
        self.export.setProperty("role", "menu")
        self._image_forms, self._video_forms = QMenu(self), QMenu(self)
        self._answers = [
            action(
                self,
                "Table of counts…",
                lambda: export_actions.export_counts(self, workspace, self.table.sub_categories),
            ),
            *(
                action(
                    self,
                    f"Copies sorted by {by}…",
                    partial(export_actions.export_copies, self, workspace, by),
                )
                for by in ("class", "verdict")
            ),
        ]
        for menu, forms, export in (
            (self._image_forms, EXPORTS, export_actions.export),
            (self._video_forms, VIDEO_EXPORTS, export_actions.export_video),
        ):
            menu.addActions(self._answers)
            menu.addSeparator()
            for to, form in forms.items():
                menu.addAction(f"{form.title}…", partial(export, self, workspace, to))
            menu.addSeparator()
            menu.addAction(commands.export_model)
        self.export.setMenu(self._image_forms)
        settings = row(label("Model", "muted"), self.models, self.sizes)
        return holder(
            row(images, folder, video, self.camera, stream, self.test_images, STRETCH, settings, self.export)
        )

    def _test_button(self, text: str) -> QPushButton:
        return button(text, "image-multiple-outline", "Add the dataset's test split", self._add_tests)

    def _make_gallery(self) -> QWidget:
        detecting = self._detecting
        self.summary = ElidedLabel(role="heading")
        self.searching = Activity(detecting.search)
        self.resume = tool(
            action(self, "Go on", detecting.resume, glyph="play", tip="Search the remaining images"),
            text=True,
        )
        clear = tool(action(self, "Empty the list", detecting.clear, glyph="playlist-remove"))
        self._outcome = holder(row(self.summary, self.resume, clear, spacing=2, grow=self.summary))
        self.verdicts = ElidedLabel(role="muted")
        self.table = CountTable(self._workspace)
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
        self.unfamiliar = button(
            "Unfamiliar objects…",
            "help-rhombus-outline",
            "Show the objects that were left out as unlike every training box",
            lambda: UnfamiliarDialog(self, self._workspace).open(),
        )
        outlets = row(self.send, self.add_all, spacing=4)
        return panel(
            self.searching,
            self._outcome,
            self.verdicts,
            self.table,
            self.unfamiliar,
            outlets,
            grow=self.table,
            margin=10,
        )

    def _make_viewer(self) -> QWidget:
        self.view = view = DetectionView(self._workspace)
        self.title = ElidedLabel(role="heading", keep_end=True)
        steps = (
            action(view, "Previous image", lambda: self.table.step(-1), "A", glyph="chevron-left"),
            action(view, "Next image", lambda: self.table.step(1), "D", glyph="chevron-right"),
            action(view, "Next image with a detection", self._skip, "Shift+D", glyph="chevron-double-right"),
        )
        self._next_box = action(view, "Next detection", lambda: view.step(1), "S", glyph="select-multiple")
        fit = action(view, "Fit the image", view.fit, "Ctrl+F", glyph="fit-to-screen-outline")
        add = action(
            view,
            "Add this image to the dataset",
            lambda: export_actions.add_to_dataset(self._workspace, list(filter(None, [self._photo]))),
            "F",
            glyph="image-plus-outline",
        )
        self.add_box = action(
            view,
            "Add box",
            lambda: view.draw(BOX),
            "W",
            glyph="shape-square-plus",
            tip="Correct the count: draw an object that was missed",
        )
        self.remove_box = action(
            view,
            "Remove",
            self._remove_box,
            "Del",
            glyph="minus-box-outline",
            tip="Correct the count: remove the chosen box",
        )
        self.take_back = action(
            view,
            "Take back this image's last correction",
            lambda: self._correct(None),
            "U",
            glyph="undo-variant",
        )
        view.box_drawn.connect(self._add_box)
        self.parts = QCheckBox("Parts")
        self.parts.setChecked(True)
        self.parts.setToolTip("Outline where each part of the chosen detection settled")
        self.parts.toggled.connect(self._refresh)
        self.threshold = ThresholdBar(self._detecting)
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
        self.searched = ElidedLabel(role="muted")
        return panel(heading, view, self.searched, self.threshold, grow=view, margin=8)

    def showEvent(self, event: QShowEvent) -> None:
        self._detecting.watch(True)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._detecting.watch(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """The arrows step through the rows from the picture too, since A and D stay within a video."""
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down) and self._gallery.isVisible():
            self.table.step(1 if event.key() == Qt.Key.Key_Down else -1)
        else:
            super().keyPressEvent(event)

    @property
    def _photo(self) -> Photo | None:
        """The one on show."""
        chosen = self.table.chosen
        return chosen if isinstance(chosen, Photo) and self._detecting.playback.source is None else None

    def _add_box(self, box: Box) -> None:
        names = list(self._detecting.thresholds)
        if name := dialogs.ask_known_class(self, names, self._added_class) if names[1:] else names[0]:
            self._added_class = name
            self._correct(Correction(name, box, present=True))

    def _remove_box(self) -> None:
        if (chosen := self.view.chosen) is not None:
            self._correct(Correction(chosen.class_name, chosen.box, present=False))

    def _correct(self, correction: Correction | None) -> None:
        if (photo := self._photo) is not None and photo in self._detecting.predictions:
            self._detecting.correct(photo, correction)

    def _add_tests(self) -> None:
        """Also those that are not labelled yet, since detecting needs no labels."""
        images = self._workspace.dataset.images if self._workspace.dataset else ()
        if photos := [Photo(image.path, image.upright) for image in images if image.split == "test"]:
            self._detecting.add(photos)
        else:
            self._workspace.failed.emit("The dataset has no test images. Press “Images…” to choose others.")

    def _skip(self) -> None:
        rows, counts = self.table.rows, self._counting.counts
        later = range((self.table.chosen_row() or 0) + 1, len(rows))
        if (place := next((n for n in later if rows[n] in counts and counts[rows[n]].total), None)) is None:
            self._workspace.told.emit("No later image has a detection above the threshold.")
        else:
            self.table.choose(place)

    def _show_chosen(self) -> None:
        chosen = self.table.chosen
        self._detecting.playback.choose(None if isinstance(chosen, Photo) else chosen)
        self._refresh()

    def _focus_video(self) -> None:
        if self._detecting.playback.source is not None and not self.table.view.hasFocus():
            self.video.view.setFocus()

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
        listed = len(self._counting.sources)
        if model is None or (source is None and not listed):
            self._advise()
            return
        self.stack.show_content()
        self._gallery.setVisible(not isinstance(source, Camera) and listed > (source is not None))
        self._content.setCurrentWidget(self._viewer if source is None else self.video)
        self.side.offer_tabs(moving=source is not None, calibrated=model.calibrated)
        self._summarise()
        self.side.show_counts(self.table.chosen)
        if source is not None:
            self.video.threshold.refresh()
            self.video.refresh()
        else:
            self.threshold.refresh()
            self.view.calibrated, self.view.with_parts = model.calibrated, self.parts.isChecked()
            self._show_photo()

    def _summarise(self) -> None:
        detecting, counting, searches = self._detecting, self._counting, self._detecting.playback.searches
        self._outcome.setVisible(not detecting.search.running)
        self.resume.setVisible(not detecting.complete)
        videos = sum(file in counting.counts for file in detecting.playback.files)
        kinds = [(len(detecting.predictions), "image"), (videos, "video")]
        places = " and ".join(count(*kind) for kind in kinds if kind[0]) or count(*kinds[0])
        unreadable = len(detecting.failures) + len(searches.failures if searches else ())
        self.summary.setText(f"{counting.totals.total():,} found in {places}")
        facts = [f"{counting.verdicts[each]:,} {each}" for each in ("pass", "fail") if counting.plan.rules]
        self.verdicts.setText(", ".join(facts + [f"{unreadable:,} unreadable"] * bool(unreadable)))
        self.verdicts.setVisible(bool(self.verdicts.text()))
        rejected = 0 if detecting.search.running else sum(map(len, detecting.unfamiliar.values()))
        self.unfamiliar.setText(f"{count(rejected, 'unfamiliar object')}…")
        self.unfamiliar.setVisible(bool(rejected))
        for answer, needs in zip(self._answers, (True, True, counting.plan.rules), strict=True):
            answer.setEnabled(bool(counting.counts and needs))

    def _show_photo(self) -> None:
        detecting, photo, chosen = self._detecting, self._photo, self.table.chosen
        prediction, shown = (
            (detecting.predictions.get(photo), detecting.shown(photo)) if photo else (None, [])
        )
        self.view.show_detections(shown)
        self.view.show_picture(
            Picture.large(photo.path, photo.upright) if photo else None,
            QSizeF(*prediction.size) if prediction else None,
        )
        if photo and self.side.similar.isVisible():
            self.side.similar.show_detection(photo, self.view.chosen)
        search = prediction and prediction.detections.search
        self.searched.setText(f"{search}." if search else "")
        self.searched.setVisible(bool(search))
        self.parts.setVisible(any(detection.parts for detection in shown))
        self._next_box.setEnabled(len(shown) > 1)
        self.add_box.setEnabled(prediction is not None)
        self.remove_box.setEnabled(bool(shown))
        self.take_back.setEnabled(prediction is not None and photo in detecting.corrections)
        if photo is None:
            outcome = "opening…"
        elif prediction is None:
            outcome = "detecting…" if detecting.search.running else "not searched yet"
        else:
            outcome = f"{len(shown):,} found" if shown else "nothing found"
        title = chosen and (self._counting.failure(chosen) or f"{path_of(chosen).name}: {outcome}")
        self.title.setText(title or "No row passes the filter")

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
