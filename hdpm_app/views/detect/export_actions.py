"""Where detections go: into files, to the editor, or into the dataset. Asks the user whatever that needs."""

import itertools
import os
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from PIL import Image
from PySide6.QtWidgets import QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing.adding import frame_name
from hdpm_core.data.folders import shared_start
from hdpm_core.data.video import Video
from hdpm_core.export.forms import EXPORTS, VIDEO_EXPORTS, Occupied, check_place
from hdpm_core.export.results import Results
from hdpm_core.model.inference import Photo, Prediction
from hdpm_core.ops.detections import Detection

_JPEG_QUALITY = 95
NEW_FOLDER = "Make a new folder in it"
REPLACE = "Replace an earlier export"
OPEN_FOLDER = "Open the folder"


def export(parent: QWidget, workspace: Workspace, to: str) -> None:
    """`to` is a key of EXPORTS."""
    form, detecting = EXPORTS[to], workspace.detecting
    colours = _colours(workspace)
    if form.suffix:
        if file := dialogs.ask_where_to_save(parent, "Export the detections", f"detections{form.suffix}"):
            detecting.export(to, file, colours, overwrite=True)  # the dialog has asked
        return
    if (folder := dialogs.ask_folder(parent, f"{form.title}: choose a folder")) is None:
        return
    if form.holds_images and workspace.dataset and folder.resolve().is_relative_to(workspace.dataset.root):
        workspace.failed.emit(
            f"{folder} is in the open dataset, which would then hold these images too. Choose another "
            "folder, or add the detections with “Add to dataset”."
        )
        return
    try:
        check_place(folder, to)
        detecting.export(to, folder, colours)
    except Occupied as error:
        details = "Only files that an export wrote are replaced, and never labels or photos of your own."
        if (answer := dialogs.ask_which(parent, str(error), details, NEW_FOLDER, REPLACE)) == REPLACE:
            detecting.export(to, folder, colours, overwrite=True)
        elif answer == NEW_FOLDER:
            detecting.export(to, _new_folder(folder, f"detections-{to}"), colours)
    except HdpmError as error:
        workspace.failed.emit(str(error))


def _new_folder(parent: Path, name: str) -> Path:
    folders = (parent / (name + f"-{number}" * (number > 1)) for number in itertools.count(1))
    return next(folder for folder in folders if not os.path.lexists(folder))


def export_counts(parent: QWidget, workspace: Workspace, sub_categories: dict[tuple[str, str], str]) -> None:
    if file := dialogs.ask_where_to_save(parent, "Export the counts", "counts.csv"):
        workspace.counting.export_table(file, sub_categories)


def export_copies(parent: QWidget, workspace: Workspace, by: str) -> None:
    """`by` is "class" or "verdict". The copies get a new folder, so that none from before is among them."""
    if (folder := dialogs.ask_folder(parent, f"Copies by {by}: choose where to make their folder")) is None:
        return
    if workspace.dataset and folder.resolve().is_relative_to(workspace.dataset.root):
        workspace.failed.emit(f"{folder} is in the open dataset, which would then hold the copies too.")
    else:
        workspace.counting.export_copies(_new_folder(folder, f"sorted-by-{by}"), by_verdict=by == "verdict")


def export_video(parent: QWidget, workspace: Workspace, to: str) -> None:
    """`to` is a key of VIDEO_EXPORTS."""
    playback = workspace.detecting.playback
    is_file = isinstance(playback.source, Video)
    stem = playback.source.path.stem if isinstance(playback.source, Video) else "camera"
    if playback.files[1:] and to != "video":
        stem = "videos"
    name = f"{stem}-{'counts' if to == 'counts' else 'detections'}{VIDEO_EXPORTS[to].suffix}"
    if file := dialogs.ask_where_to_save(parent, "Export the detections" if is_file else "Record", name):
        playback.export(to, file, _colours(workspace))


def _colours(workspace: Workspace) -> dict[str, str]:
    return {name: workspace.class_colour(name) for name in workspace.detecting.thresholds}


def add_to_dataset(workspace: Workspace, photos: Sequence[Photo]) -> None:
    """Their detections go with them as proposals."""
    if _has_dataset(workspace):
        detecting = workspace.detecting
        proposals = {
            photo.path: detecting.shown(photo) for photo in photos if photo not in detecting.failures
        }
        workspace.add_photos(list(proposals), proposals)


def add_frame(workspace: Workspace) -> None:
    playback = workspace.detecting.playback
    source, search, thresholds = playback.source, playback.search, workspace.detecting.thresholds
    if playback.shown is None or search is None or not _has_dataset(workspace):
        return
    frame, _, found = playback.shown
    dataset, folder = workspace.dataset, tempfile.TemporaryDirectory(prefix="hdpm-")
    # A camera's numbers start again each time that it is switched on.
    origin = source.path if isinstance(source, Video) else Path(f"camera-{datetime.now():%Y%m%d-%H%M%S}")
    file = Path(folder.name, frame_name(origin, frame.number))

    def write(monitor: Monitor) -> list[Detection]:
        Image.fromarray(frame.image).save(file, quality=_JPEG_QUALITY)
        return (monitor.call(search, frame) if found is None else found).above(thresholds).to_list()

    def add(detections: list[Detection]) -> None:
        if workspace.dataset is not None and dataset is not None and workspace.dataset.root == dataset.root:
            workspace.add_photos([file], {file: detections}, folder.cleanup)

    workspace.jobs.start(write, add)


def _has_dataset(workspace: Workspace) -> bool:
    if workspace.dataset is None:
        workspace.told.emit("No dataset is open. Open the one that this should be added to.")
    return workspace.dataset is not None


def send_to_editor(parent: QWidget, workspace: Workspace) -> None:
    """If the open dataset has none of the images, their folder is offered as a dataset."""
    results = workspace.detecting.results()
    found = [
        prediction for prediction in results.predictions if prediction.detections.above(results.thresholds)
    ]

    def send(may_open: bool) -> None:
        dataset = workspace.dataset

        def take(proposals: dict[str, list[Detection]]) -> None:
            if dataset is not workspace.dataset:
                send(may_open)
            elif proposals:
                workspace.proposals_sent.emit(proposals)
                if others := len(found) - len(proposals):
                    workspace.told.emit(f"Left out {count(others, 'image')} that the dataset does not have.")
            elif may_open:
                offer_folder()
            else:
                workspace.failed.emit("The open dataset has none of these images.")

        workspace.jobs.start(lambda _: _by_image_name(results, found, dataset) if dataset else {}, take)

    def offer_folder() -> None:
        parents = [prediction.photo.path.absolute().parent.parts for prediction in found]
        folder, detecting = Path(*parents[0][: shared_start(*parents)]), workspace.detecting
        question = "The editor works on the open dataset, and these images are in none that is open."
        if workspace.training.live is not None:
            workspace.told.emit(f"{question} Send them once training has ended.")
        elif dialogs.ask_which(parent, question, f"Open {folder} as a dataset?", OPEN_FOLDER):
            if detecting.model and detecting.model is detecting.trained and workspace.training.folder:
                detecting.offer_opened(workspace.training.folder, detecting.model)  # it outlasts its dataset
            workspace.open(folder, lambda: send(may_open=False))

    if found:
        send(may_open=True)
    else:
        workspace.told.emit("There is no detection above the threshold to send.")


def _by_image_name(
    results: Results, found: Sequence[Prediction], dataset: Dataset
) -> dict[str, list[Detection]]:
    """An image that the dataset turns another way is left out, since the boxes would not fit."""
    names = {(os.path.realpath(image.path), image.upright): image.name for image in dataset.images}
    keys = ((os.path.realpath(prediction.photo.path), prediction.photo.upright) for prediction in found)
    return {
        names[key]: results.of(prediction)
        for key, prediction in zip(keys, found, strict=True)
        if key in names
    }
