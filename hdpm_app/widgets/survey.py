"""What a page offers, read from its widgets, so that menus and the list of keys cannot fall behind it."""

from collections.abc import Iterator

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QWidget


def in_tab_order(container: QWidget) -> Iterator[QWidget]:
    """The container and all within it, whether shown or not. Its dialogs and menus are left out."""
    widget: QWidget | None = container
    while widget is not None:
        if container.isAncestorOf(widget):
            yield widget
        if (widget := widget.nextInFocusChain()) is container:
            return


def keys_of(command: QAction) -> list[str]:
    return [keys.toString(QKeySequence.SequenceFormat.NativeText) for keys in command.shortcuts()]


def keys_within(container: QWidget) -> list[tuple[str, str]]:
    """Each key with its meaning. A widget that reads key presses itself lists them in its `KEYS`."""
    found = []
    for widget in in_tab_order(container):
        found += [(", ".join(keys_of(each)), _meaning(each)) for each in widget.actions() if keys_of(each)]
        found += getattr(widget, "KEYS", ())
    return list(dict.fromkeys(found))


def _meaning(command: QAction) -> str:
    name, tip = command.iconText(), command.whatsThis()
    return f"{name}: {tip}" if tip and not tip.startswith(name) else tip or name
