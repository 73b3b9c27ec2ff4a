"""The menu bar."""

from collections.abc import Sequence
from functools import partial
from importlib import metadata

from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMainWindow, QMenu, QMessageBox, QStackedWidget

from hdpm_app.commands import Commands
from hdpm_app.state.preferences import Preferences
from hdpm_app.state.workspace import Page
from hdpm_app.widgets.controls import action, menu_text
from hdpm_app.widgets.shortcuts import KeySheet, PageMenu, keys_within
from hdpm_app.widgets.theme import THEMES, Theme


def add_menus(
    window: QMainWindow,
    commands: Commands,
    preferences: Preferences,
    pages: QStackedWidget,
    theme: Theme,
    view_groups: Sequence[Sequence[QAction]],
) -> None:
    """`view_groups` are the commands at the top of the View menu."""
    bar = window.menuBar()
    file = bar.addMenu("&File")
    file.addActions([commands.label_folder, commands.open_dataset, commands.open_model, commands.open_run])
    recent = file.addMenu("Recent &work")
    recent.aboutToShow.connect(lambda: _list_recent(recent, preferences, commands))
    for group in (
        [commands.demo],
        [commands.add_photos],
        [commands.open_images, commands.open_image_folder, commands.open_video],
        [commands.open_camera, commands.open_stream],
        [commands.save_edits, commands.restore, commands.save_model, commands.export_model, commands.convert],
        [commands.cache],
    ):
        file.addActions(group)
        file.addSeparator()
    file.addAction(commands.quit)
    bar.addMenu("&Edit").addActions([commands.undo, commands.redo, commands.discard_edits])
    bar.addMenu(PageMenu(pages))

    view = bar.addMenu("&View")
    for entries in view_groups:
        view.addActions(entries)
        view.addSeparator()
    _add_themes(view.addMenu("&Theme"), theme)

    help_menu, sheet = bar.addMenu("&Help"), KeySheet(window)
    help_menu.addAction(action(window, "&Keyboard shortcuts", lambda: _show_keys(pages, sheet), "F1"))
    help_menu.addAction(action(window, "&About HDPM", lambda: _show_about(window)))


def _list_recent(menu: QMenu, preferences: Preferences, commands: Commands) -> None:
    menu.clear()
    for number, (kind, path, *_) in enumerate(preferences.recent(), start=1):
        text = menu_text(f"{path.name}  ({kind} in {path.parent})")
        menu.addAction(f"&{number}  {text}", partial(commands.open, path))
    menu.addSeparator()
    menu.addAction("&Clear the list", preferences.forget_recent).setEnabled(bool(preferences.recent()))


def _add_themes(menu: QMenu, theme: Theme) -> None:
    group = QActionGroup(menu)
    for choice, text in THEMES.items():
        entry = group.addAction(menu.addAction(f"&{text}"))
        entry.setCheckable(True)
        entry.setData(choice)

    def tick_present_choice() -> None:
        for entry in group.actions():
            entry.setChecked(entry.data() == theme.choice)

    group.triggered.connect(lambda entry: theme.choose(entry.data()))
    menu.aboutToShow.connect(tick_present_choice)


def _show_keys(pages: QStackedWidget, sheet: KeySheet) -> None:
    on_pages = keys_within(pages)
    places = {"Everywhere": [row for row in keys_within(pages.window()) if row not in on_pages]}
    for page in Page:
        widget = pages.widget(page)
        assert widget is not None
        places[page.name.title()] = keys_within(widget)
    sheet.show_keys(places, Page(pages.currentIndex()).name.title())


def _show_about(window: QMainWindow) -> None:
    version = next((distribution.version for distribution in metadata.distributions(name="hdpm")), "")
    QMessageBox.about(
        window,
        "About HDPM",
        f"<h3>HDPM {version}</h3><p>Trains, inspects and corrects object detectors, with no GPU.</p>"
        "<p>After <i>Hierarchical Deformable Part Models for Heads and Tails</i> by Shokrollahi "
        "Yancheshmeh, Chen and Kämäräinen, and <i>Boosting Deformable Part Model by Sample Sharing and "
        "Outlier Ablation</i> by Liu, Huang, Wang and Yang.</p>",
    )
