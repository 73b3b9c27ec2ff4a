"""The menu bar."""

from importlib import metadata

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMainWindow, QMenu, QMessageBox

from hdpm_app.commands import Commands
from hdpm_app.widgets.controls import action
from hdpm_app.widgets.rail import Rail
from hdpm_app.widgets.theme import THEMES, Theme

_KEYS = {
    "A, D": "Previous and next image",
    "W": "Draw a new box",
    "Tab": "Next box",
    "Arrows": "Nudge the box; ten pixels with Shift",
    "Ctrl+Arrows, Alt+Arrows": "Move its right or bottom edge; its left or top edge",
    "Z": "Zoom to the box, and back",
    "Del": "Delete the box",
    "X": "Mark the box difficult",
    "E": "Exclude the box from training",
    "Ctrl+E": "Change its class",
    "Ctrl+D": "Duplicate it",
    "C": "Mark the image complete for the class",
    "Space, N": "Accept or dismiss a proposed box; all in the image with Shift",
    "Shift+D": "In Detect: next image with a detection",
    "Space, K": "In Review: accept the proposal, or keep the labels as they are",
    "Shift+A, Shift+D, Ctrl+A": "In Review: select several",
    "S": "In Detect: next detection",
    "Ctrl+F": "Fit the image or the tree",
    "Ctrl+Z, Ctrl+Shift+Z": "Undo and redo",
    "Ctrl+S": "Save edits into the dataset",
    "Ctrl+1 to Ctrl+6": "Go to a page",
}


def add_menus(window: QMainWindow, commands: Commands, rail: Rail, theme: Theme) -> None:
    bar = window.menuBar()
    file = bar.addMenu("&File")
    for group in (
        [commands.open_dataset, commands.open_model, commands.open_run, commands.demo],
        [commands.open_images, commands.open_image_folder],
        [commands.save_edits, commands.restore, commands.save_model, commands.convert],
        [commands.cache],
    ):
        file.addActions(group)
        file.addSeparator()
    file.addAction(action(window, "&Quit", window.close, "Ctrl+Q"))
    bar.addMenu("&Edit").addActions([commands.undo, commands.redo, commands.discard_edits])

    view = bar.addMenu("&View")
    view.addActions(rail.page_actions)
    view.addSeparator()
    _add_themes(view.addMenu("&Theme"), theme)

    help_menu = bar.addMenu("&Help")
    help_menu.addAction(action(window, "&Keys", lambda: _show_keys(window), "F1"))
    help_menu.addAction(action(window, "&About HDPM", lambda: _show_about(window)))


def _add_themes(menu: QMenu, theme: Theme) -> None:
    group = QActionGroup(menu)
    for choice, text in THEMES.items():
        entry = group.addAction(menu.addAction(text))
        entry.setCheckable(True)
        entry.setData(choice)

    def tick_present_choice() -> None:
        for entry in group.actions():
            entry.setChecked(entry.data() == theme.choice)

    group.triggered.connect(lambda entry: theme.choose(entry.data()))
    menu.aboutToShow.connect(tick_present_choice)


def _show_keys(window: QMainWindow) -> None:
    rows = "".join(f"<tr><td><b>{keys}</b></td><td>{meaning}</td></tr>" for keys, meaning in _KEYS.items())
    QMessageBox.about(window, "Keys", f'<table cellpadding="4" style="white-space: pre">{rows}</table>')


def _show_about(window: QMainWindow) -> None:
    version = next((each.version for each in metadata.distributions(name="hdpm")), "")
    QMessageBox.about(
        window,
        "About HDPM",
        f"<h3>HDPM {version}</h3><p>Trains, inspects and corrects object detectors, with no GPU.</p>"
        "<p>After <i>Hierarchical Deformable Part Models for Heads and Tails</i> by Shokrollahi "
        "Yancheshmeh, Chen and Kämäräinen, and <i>Boosting Deformable Part Model by Sample Sharing and "
        "Outlier Ablation</i> by Liu, Huang, Wang and Yang.</p>",
    )
