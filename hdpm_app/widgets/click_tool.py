"""Click to box: offers under the pointer, taking one, stepping through them, and snapping."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, QPointF, QTimer, Signal

from hdpm_app.state.preparing import Preparing
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.canvas import BoxCanvas
from hdpm_core.backbones.weights import LABELLING_WEIGHTS, SAM
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Label
from hdpm_core.segmentation.class_style import ClassStyle

_HOVER_MILLISECONDS = 25
_STILL = 8  # a pointer that moves less than this on screen still means the same spot
_BOXED = 0.75  # the IoU with a label from which an offer is of the same object
_REASON = "Boxes from a click, and proposed ones, need pretrained networks. Drawing works without them."


@dataclass
class _Spot:
    at: QPointF  # in the image
    boxes: list[Box]
    place: int = 0  # of the one on show
    taken: bool = False

    @property
    def box(self) -> Box | None:
        return self.boxes[self.place] if self.boxes else None


class ClickTool(QObject):
    """Like the canvas, it asks for changes and makes none. A click takes just the box that is on show."""

    changed = Signal()
    networks_came = Signal()
    box_taken = Signal(object)
    box_replaced = Signal(str, object)  # the name of the change, and where the selected box should be

    def __init__(self, canvas: BoxCanvas, workspace: Workspace) -> None:
        super().__init__(canvas)
        self._canvas, self._workspace = canvas, workspace
        self.preparing = Preparing(self, workspace)
        self._image: str | None = None
        self._spot: _Spot | None = None
        self._early_clicks: deque[QPointF] = deque()  # made before the image was ready
        self._to_snap: Label | None = None
        self._has_asked = self._has_snapped = False
        self._timer = QTimer(self, singleShot=True, interval=_HOVER_MILLISECONDS)
        self._timer.timeout.connect(self._hover)
        canvas.pointer_moved.connect(self._follow_pointer)
        canvas.clicked_at.connect(self._click)
        canvas.drawing_changed.connect(self._follow_mode)
        workspace.class_changed.connect(self._offer_anew)
        self.preparing.changed.connect(self._catch_up)

    @property
    def choices(self) -> int:
        """How many boxes `step` goes through."""
        spot, selected = self._spot, self._canvas.selected
        return len(spot.boxes) if spot and (not spot.taken or (selected and selected.box == spot.box)) else 0

    @property
    def has_taken(self) -> bool:
        return self._spot is not None and self._spot.taken

    def look_at(self, names: Sequence[str]) -> None:
        """The image on show, and then those that come next."""
        self.preparing.look_at(names)
        if (image := next(iter(names), None)) != self._image:
            if self._early_clicks:
                self._workspace.told.emit("That image was not ready for clicks, so your last gave no box.")
            self._image, self._to_snap = image, None
            self._early_clicks.clear()
            self._offer_anew()

    def get_networks(self, click: QPointF | None = None) -> None:
        """All that labelling needs, in one download. A `click` that led to it then gets its box."""

        def go_on() -> None:
            if click is not None and image == self._image:
                self._early_clicks.append(click)
            self.preparing.wake()
            self.networks_came.emit()
            self.changed.emit()

        self._has_asked, image = True, self._image
        self._workspace.weights_wanted.emit(_REASON, LABELLING_WEIGHTS, go_on)

    def step(self) -> None:
        """Show the next box for this spot. If one has just been taken, that is exchanged."""
        if (spot := self._spot) and self.choices > 1:
            spot.place = (spot.place + 1) % len(spot.boxes)
            if spot.taken:
                self.box_replaced.emit("exchange of a box", spot.box)
            self._show(spot)

    def snap(self) -> None:
        self._to_snap, self._has_snapped = self._canvas.selected, True
        self.preparing.wake()
        if SAM.ready:
            self._snap_if_ready()
        else:
            self.get_networks()

    def _follow_mode(self, drawing: bool) -> None:
        self._early_clicks.clear()
        self._offer_anew()
        if drawing:
            self.preparing.wake()
        elif not self._has_snapped:
            self.preparing.sleep()
        self.changed.emit()

    def _offer_anew(self) -> None:
        self._show(None)
        self._follow_pointer()

    def _follow_pointer(self) -> None:
        if self._canvas.pointer is None:
            self._show(None)
        elif not self._timer.isActive():
            self._timer.start()

    def _hover(self, *, again: bool = False) -> None:
        """What the user has stepped to or taken stays for as long as the pointer does."""
        at, spot = self._canvas.pointer, self._spot
        if at is None:
            self._show(None)
        elif not (spot and self._is_at(spot, at)) or (again and not (spot.taken or spot.place)):
            self._show(self._spot_at(at))

    def _click(self, at: QPointF) -> None:
        if not SAM.ready and self.preparing.image is None:
            if not self._has_asked:
                self.get_networks(at)
            return
        spot = self._spot
        if spot is None or spot.taken or not self._is_at(spot, at):
            spot = self._spot_at(at)
        if spot is None:
            self._early_clicks.append(at)
            self.preparing.wake()
        elif spot.box is None:
            self._workspace.told.emit("No object was found there. Drag to draw its box.")
        elif (label := self._label_at(spot.box, own_class=True)) is not None:
            self._canvas.select(label.key)
        else:
            spot.taken = True
            self.box_taken.emit(spot.box)
            self._show(spot)

    def _catch_up(self) -> None:
        """One thing to an event, since each runs SAM's decoder on the window's thread."""
        if self._early_clicks and self.preparing.image is not None:
            self._click(self._early_clicks.popleft())
            QTimer.singleShot(0, self, self._catch_up)
        elif self._to_snap is not None:
            self._snap_if_ready()
        else:
            self._hover(again=True)

    def _snap_if_ready(self) -> None:
        label, image = self._to_snap, self.preparing.image
        if label is None or image is None:
            return
        if label == self._canvas.selected:
            offers = image.snap(label.box, self.preparing.style(label.class_name))
            if offers.better_view:
                self.preparing.want(offers.better_view)
                return
            if offers.boxes:
                self.box_replaced.emit("snap", offers.boxes[0])
            else:
                self._workspace.told.emit("No object was found that fits this box.")
        self._to_snap = None

    def _spot_at(self, at: QPointF) -> _Spot | None:
        if (image := self.preparing.image) is None:
            return None
        canvas = self._canvas

        def style(box: Box) -> ClassStyle:
            return self.preparing.style(canvas.class_for(box))

        # Someone who has zoomed in is after something small.
        longest = math.inf if canvas.fitted else max(canvas.width(), canvas.height()) / canvas.scale / 4
        boxes, better_view = image.offers(at.x(), at.y(), style, longest)
        if self._to_snap is None:
            self.preparing.want(better_view)
        # An object that another class has is seldom meant, as the person is not when the vest is.
        boxes.sort(key=lambda box: self._label_at(box, own_class=False) is not None)
        return _Spot(at, boxes)

    def _label_at(self, box: Box, *, own_class: bool) -> Label | None:
        """A guess must not give an object a second class, so then every class counts as the box's own."""
        canvas, guessed = self._canvas, self._canvas.guess_class(box) is not None
        labels = canvas.record.labels if canvas.record else ()
        labels = tuple(
            label for label in labels if (guessed or label.class_name == canvas.class_name) == own_class
        )
        return next((label for label in labels if iou(label.box, box) >= _BOXED), None)

    def _is_at(self, spot: _Spot, at: QPointF) -> bool:
        return (at - spot.at).manhattanLength() * self._canvas.scale < _STILL

    def _show(self, spot: _Spot | None) -> None:
        self._spot = spot
        box = spot.box if spot and not spot.taken else None
        self._canvas.offer = None if box is None or self._label_at(box, own_class=True) else box
        self._canvas.update()
        self.changed.emit()
