"""Every question that the window asks."""

import re
from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFileDialog, QInputDialog, QLineEdit, QMessageBox, QWidget

from hdpm_core.base.wording import count
from hdpm_core.data.classes import class_key, tidy
from hdpm_core.data.images import IMAGE_SUFFIXES
from hdpm_core.data.video import VIDEO_SUFFIXES

_LIST_BREAK = re.compile(r"[\n\r\t]")


def ask_folder(parent: QWidget, title: str) -> Path | None:
    chosen = QFileDialog.getExistingDirectory(parent, title)
    return Path(chosen) if chosen else None


def ask_model_file(parent: QWidget) -> Path | None:
    chosen, _ = QFileDialog.getOpenFileName(
        parent, "Open a model", "", "Models (*.hdpm *.mat);;All files (*)"
    )
    return Path(chosen) if chosen else None


def ask_plan(parent: QWidget) -> Path | None:
    chosen, _ = QFileDialog.getOpenFileName(parent, "Open a plan", "", "Plans (*.json);;All files (*)")
    return Path(chosen) if chosen else None


def ask_stream(parent: QWidget) -> str | None:
    """It shows only while it is being typed, since it may hold a password."""
    question, mode = "Its address, as rtsp://USER:PASSWORD@HOST/PATH:", QLineEdit.EchoMode.PasswordEchoOnEdit
    text, accepted = QInputDialog.getText(parent, "Network camera", question, mode)
    return text if accepted else None


def ask_known_class(parent: QWidget, known: list[str], current: str) -> str | None:
    place = known.index(current) if current in known else 0
    text, accepted = QInputDialog.getItem(parent, "Class", "What is it?", known, place, editable=False)
    return text if accepted else None


def ask_images(parent: QWidget) -> list[Path]:
    chosen, _ = QFileDialog.getOpenFileNames(parent, "Open images", "", _filter("Images", IMAGE_SUFFIXES))
    return list(map(Path, chosen))


def ask_video(parent: QWidget) -> Path | None:
    chosen, _ = QFileDialog.getOpenFileName(parent, "Open a video", "", _filter("Videos", VIDEO_SUFFIXES))
    return Path(chosen) if chosen else None


def ask_what_to_add(parent: QWidget) -> list[Path]:
    kinds = _filter("Photos and videos", {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES})
    return list(map(Path, QFileDialog.getOpenFileNames(parent, "Add to the dataset", "", kinds)[0]))


def _filter(title: str, suffixes: Iterable[str]) -> str:
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in sorted(suffixes))
    return f"{title} ({patterns});;All files (*)"


def ask_where_to_save(parent: QWidget, title: str, name: str) -> Path | None:
    """The answer ends as `name` does, unless the user types another ending."""
    suffix = Path(name).suffix
    dialog = QFileDialog(parent, title, "", f"{suffix[1:].upper()} files (*{suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)  # added by the dialog, so that it asks before replacing that very file
    dialog.selectFile(name)
    chosen = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return chosen


def ask_class(parent: QWidget, known: list[str], current: str) -> str | None:
    """One of `known` in its own spelling, or a new name."""
    place = known.index(current) if current in known else 0
    text, accepted = QInputDialog.getItem(parent, "Class", "Choose a class, or type a new one:", known, place)
    return _as_known(text, known) if accepted else None


def ask_new_classes(parent: QWidget, known: list[str]) -> list[str]:
    """In a pasted list of lines or cells, commas are part of the names."""
    question = "Name of the class. For several, put commas between them, or paste a list:"
    text, accepted = QInputDialog.getText(parent, "Add classes", question)
    names: list[str] = []
    for part in re.split(_LIST_BREAK if _LIST_BREAK.search(text.strip()) else ",", text) if accepted else ():
        if (name := _as_known(part, [*known, *names])) and name not in names:
            names.append(name)
    return names


def ask_tag(parent: QWidget, known: list[str], images: int) -> str | None:
    question = f"Choose or type a tag for {count(images, 'image')}, such as “night” or “blurred”:"
    text, accepted = QInputDialog.getItem(parent, "Tag", question, ["", *known])
    return _as_known(text, known) if accepted else None


def ask_new_name(parent: QWidget, known: list[str], old: str) -> str | None:
    question = "Its new name, or the name of the class to merge it into:"
    text, accepted = QInputDialog.getText(parent, "Rename the class", question, text=old)
    return _as_known(text, [name for name in known if name != old]) if accepted else None


def ask_text(parent: QWidget, title: str, question: str, text: str) -> str | None:
    dialog = QInputDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setLabelText(question)
    dialog.setTextValue(text)
    dialog.resize(460, dialog.sizeHint().height())  # room for a sentence
    answer = dialog.textValue() if dialog.exec() else None
    dialog.deleteLater()
    return answer


def _as_known(text: str, known: list[str]) -> str | None:
    if not text.strip():
        return None
    if (text := tidy(text)) in known:  # parted spellings share a key
        return text
    return next((name for name in known if class_key(name) == class_key(text)), text)


def confirm_stopping(parent: QWidget) -> bool:
    box = QMessageBox(
        QMessageBox.Icon.Question, "Training is running", "Stop training to open this?", parent=parent
    )
    box.setInformativeText("The finished sub-categories are kept, and the run can be resumed later.")
    stop = box.addButton("Stop and open", QMessageBox.ButtonRole.AcceptRole)
    box.setDefaultButton(box.addButton("Keep training", QMessageBox.ButtonRole.RejectRole))
    box.exec()
    box.deleteLater()
    return box.clickedButton() is stop


def ask_which(parent: QWidget, question: str, details: str, *answers: str) -> str | None:
    """One of `answers`, of which the first is the default, or None for Cancel."""
    box = QMessageBox(QMessageBox.Icon.Question, "HDPM", f"{question}\n\n{details}", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = [box.addButton(answer, QMessageBox.ButtonRole.AcceptRole) for answer in answers]
    box.setDefaultButton(buttons[0])
    box.addButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    box.deleteLater()
    return next(
        (text for text, button in zip(answers, buttons, strict=True) if button is box.clickedButton()), None
    )


def reveal(path: Path) -> bool:
    """Show a file or a folder in the system's program for it, if there is one."""
    return QDesktopServices.openUrl(QUrl.fromLocalFile(path))
