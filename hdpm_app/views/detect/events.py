"""What happened in a video. Choosing an event goes to its moment."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.tables import LongTable
from hdpm_core.counting.counts import Event
from hdpm_core.data.video import time_text


class EventList(LongTable):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Events", self._cell, 38)
        self._workspace = workspace
        self.events: Sequence[Event] = ()
        self.set_headings([""], {})
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().hide()

    def show_events(self, events: Sequence[Event]) -> None:
        if events is not self.events:
            self.events = events
            self.set_row_count(len(events))

    def _cell(self, place: int, column: int, role: int) -> object:
        if place >= len(self.events):
            return None
        event = self.events[place]
        if role == Qt.ItemDataRole.DecorationRole:
            return QColor(self._workspace.class_colour(event.class_name))
        if event.what in ("appears", "enters", "leaves"):
            deed = f"{event.what} {event.place}" + f" after {event.seconds:.1f} s" * (event.what == "leaves")
        else:
            deed = f"crosses {event.place}, {event.what}"
        text = f"{event.class_name} #{event.track}\n{time_text(event.time)}  {deed}"
        roles = Qt.ItemDataRole
        return text if role == roles.DisplayRole else tooltip(text) if role == roles.ToolTipRole else None
