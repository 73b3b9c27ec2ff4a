"""The box editor: a canvas with its tools and keys."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QCheckBox, QWidget

from hdpm_app.state.editing import NUDGE
from hdpm_app.state.geometry import WHOLE, dragged
from hdpm_app.state.wording import NO_TEST_PROPOSALS
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.canvas import BoxCanvas
from hdpm_app.widgets.click_tool import ClickTool
from hdpm_app.widgets.controls import (
    STRETCH,
    ElidedLabel,
    action,
    column,
    holder,
    menu_button,
    menu_text,
    row,
    tool,
)
from hdpm_app.widgets.sheet import Sheet
from hdpm_app.widgets.viewing import Sliders
from hdpm_app.widgets.zoom import ZOOM_STEP
from hdpm_core.backbones.weights import LABELLING_WEIGHTS, missing
from hdpm_core.base.wording import count
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import Label
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.data.editing.verdicts import Verdict, new_label_key
from hdpm_core.labelling.annotating import Annotating

_COPY_OFFSET = 10
_ANSWER_FIRST = "Accept or dismiss the proposed boxes first, or training would take them for background."
_GLANCE_MILLISECONDS = 500  # nobody has looked at a box that has been on screen for less
_RETRY_MILLISECONDS = 100


class BoxEditor(QWidget):
    finished = Signal()  # the user is done with the image
    stepped = Signal(int)  # the user asks for the previous item (-1) or the next (1)

    def __init__(self, workspace: Workspace, *, verdict_keys: bool = True) -> None:
        """Without `verdict_keys`, Space, N, X, E and Del are the page's, and so is answering proposals."""
        super().__init__()
        self._verdict_keys = verdict_keys
        self._workspace, self._editing = workspace, workspace.editing
        self._work: Annotating | None = None
        self._glance = QTimer(self, singleShot=True)
        self._held_back: Sequence[Proposal] = ()  # until a drag ends
        self._retry = QTimer(self, singleShot=True, interval=_RETRY_MILLISECONDS)
        self._retry.timeout.connect(lambda: self.propose(self._held_back))
        self.canvas = canvas = BoxCanvas(workspace.pictures, workspace.class_colour)
        self.clicks = clicks = ClickTool(canvas, workspace)
        self.sheet = Sheet(canvas, workspace)
        self.suggestion = ""  # the page's, in place of the usual advice on proposals
        self.title = ElidedLabel(role="heading")
        self.hint = ElidedLabel(role="muted")

        previous = action(self, "Previous", lambda: self.stepped.emit(-1), "A", glyph="chevron-left")
        following = action(self, "Next", lambda: self.stepped.emit(1), "D", glyph="chevron-right")
        fit = action(self, "Fit the image", canvas.fit, "Ctrl+F", glyph="fit-to-screen-outline")
        close_up = action(self, "Zoom to the box", self._toggle_close_up, "Z", glyph="magnify-scan")
        zoom_in = action(self, "Zoom in", lambda: canvas.zoom(ZOOM_STEP), "Ctrl++", "Ctrl+=")
        zoom_out = action(self, "Zoom out", lambda: canvas.zoom(1 / ZOOM_STEP), "Ctrl+-")
        tip = "See the image bare. The boxes come back with the next image or edit"
        self._hide = action(self, "Hide the boxes", self._follow_hiding, "H", tip=tip, checkable=True)
        self.sliders = Sliders(canvas.viewing)
        self.addAction(self.sliders.switch)
        tip = "Click objects, or drag boxes around them, until you press this again"
        self._draw = action(self, "Draw", self._toggle_drawing, "W", glyph="vector-square-plus", tip=tip)
        self._draw.setCheckable(True)
        self._step = action(self, "Another box for this spot", clicks.step, "Q")
        snap = action(self, "Snap the box to its object", clicks.snap, "S", glyph="magnet")
        tip = "Mark the box difficult in the dataset: it stays, but is neither trained on nor scored"
        self._difficult = self._flag("Difficult", self._toggle_difficult, "X", "eye-off-outline", tip)
        tip = "Leave the box out of training, without changing the dataset. It never becomes background"
        self._exclude = self._flag("Exclude", self._toggle_excluded, "E", "cancel", tip)
        remove = partial(self._judge_selected, Verdict.DELETE)
        delete = action(self, "Delete", remove, "Del", "Backspace", glyph="trash-can-outline")
        relabel = action(self, "Change the class", self._relabel, "Ctrl+E", glyph="tag-outline")
        duplicate = action(self, "Duplicate", self._duplicate, "Ctrl+D", glyph="content-copy")
        self._need_a_box = (self._difficult, self._exclude, delete, relabel, duplicate, close_up, snap)
        box_commands = snap, relabel, duplicate, self._difficult, self._exclude, delete
        self._box_tools = menu_button("Box", "Change the selected box", box_commands)
        view = menu_button("View", "Zoom, or hide the boxes", (self._hide, close_up, zoom_in, zoom_out, fit))
        tools = row(
            tool(previous),
            tool(following),
            self.title,
            tool(self._draw, text=True),
            self._box_tools,
            view,
            tool(self.sliders.switch, text=True),
            spacing=2,
            grow=self.title,
        )

        self.complete = QCheckBox()
        self.complete.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.complete.setToolTip("Training may then take the rest of this image as background.  (C)")
        self.complete.clicked.connect(self._toggle_complete)
        self._mark_complete = action(
            self, "Complete", self._toggle_complete, "C", tip="Mark the image complete for the class"
        )
        tip = "Accept the proposed boxes, say that every object now has its box, and go to the next image"
        self._finish = action(self, "Finish image", self._finish_image, "F", tip=tip)
        self._finish.setAutoRepeat(False)
        self._finish_tool = tool(self._finish)
        self._finish_tool.setProperty("role", "primary")
        tip = "One download. Then a click on an object gives its box, and a model learns to propose the rest"
        self.get_networks = tool(
            action(self, "Turn on one-click boxes…", clicks.get_networks, glyph="download", tip=tip),
            text=True,
        )
        accept, dismiss = Verdict.ACCEPT, Verdict.DISMISS
        self._answers = (
            action(
                self,
                "Accept",
                partial(self._answer_one, accept),
                "Space",
                glyph="check",
                tip="Accept the proposed box",
            ),
            action(
                self,
                "Dismiss",
                partial(self._answer_one, dismiss),
                "N",
                glyph="close",
                tip="Dismiss the proposed box",
            ),
            action(self, "Accept all", partial(self._answer_all, accept), "Shift+Space", glyph="check-all"),
            action(
                self, "Dismiss all", partial(self._answer_all, dismiss), "Shift+N", glyph="playlist-remove"
            ),
        )
        self._box_verdicts = {
            Verdict.DIFFICULT: self._difficult,
            Verdict.EXCLUDE: self._exclude,
            Verdict.DELETE: delete,
        }
        if not verdict_keys:
            for command in (*self._answers, *self._box_verdicts.values()):
                command.setShortcuts([])
        self._answer_tools = holder(row(*(tool(command, text=True) for command in self._answers), spacing=2))
        self._questions = holder(row(self._answer_tools, self.complete, STRETCH, self._finish_tool))
        self._questions.setFixedHeight(self._answer_tools.sizeHint().height())  # so the image never jumps
        advice = holder(row(self.hint, self.get_networks, grow=self.hint))
        advice.setFixedHeight(self.get_networks.sizeHint().height())
        self.setLayout(
            column(tools, self.sliders, self.sheet, self._questions, advice, spacing=2, grow=self.sheet)
        )

        canvas.selection_changed.connect(self._refresh)
        canvas.selection_changed.connect(lambda: self._show_boxes() if canvas.selected else None)
        canvas.drawing_changed.connect(self._refresh)
        canvas.drawing_changed.connect(self._show_boxes)
        self.sliders.changed.connect(self.sheet.update)
        self.sheet.appeared.connect(self._show_boxes)
        canvas.box_drawn.connect(lambda box: self._add(canvas.class_for(box), box))
        clicks.box_taken.connect(lambda box: self._add(canvas.class_for(box), box))
        clicks.box_replaced.connect(lambda name, box: self._change(name, box=box))
        clicks.changed.connect(self._refresh)
        self.sheet.appeared.connect(self._await_glance_at_sheet)
        canvas.box_dragged.connect(lambda box: self._change("drag", box=box))
        canvas.box_nudged.connect(lambda box: self._change(NUDGE, box=box))
        if verdict_keys:
            canvas.proposal_refused.connect(self._refuse)
        workspace.pictures.arrived.connect(self._refresh)
        workspace.class_changed.connect(self._reload)
        self._editing.opened.connect(self.clear)
        self._editing.changed.connect(self._reload)
        self._refresh()

    @property
    def image_name(self) -> str | None:
        return self._work.image if self._work else None

    def show_image(self, name: str | None, proposals: Sequence[Proposal] = ()) -> None:
        """Of the `proposals`, those that await an answer are shown. If it is in the `sheet`, that stays."""
        self._retry.stop()
        if name not in self.sheet.works:
            self._glance.stop()
            self.sheet.show_images({})
        self.sheet.activate(name)
        self._work = None if name is None else Annotating(self._editing, name, proposals)
        self._questions.setVisible(self._verdict_keys and bool(proposals))
        self._reload()
        self.expect([])

    def _await_glance_at_sheet(self) -> None:
        self._glance.start(_GLANCE_MILLISECONDS * max(len(self.sheet.works) // 3, 1))

    def expect(self, upcoming: Sequence[str]) -> None:
        """Have the images that may come next prepared for click-to-box."""
        self.clicks.look_at([] if self._work is None else [self._work.image, *upcoming])

    def propose(self, proposals: Sequence[Proposal]) -> None:
        """Change the proposals of the image on show, and leave the view and the selection as they are."""
        self._retry.stop()
        if self.canvas.dragging:
            self._held_back = proposals
            self._retry.start()
        elif self._work is not None and self.canvas.record is not None:
            self._work.propose(proposals)
            if (waiting := self._work.open_proposals()) != self.canvas.proposals:
                if waiting.keys() - self.canvas.proposals.keys():
                    self._glance.start(max(_GLANCE_MILLISECONDS, self._glance.remainingTime()))
                self._reload()
            else:
                self._refresh()  # a search may have ended with nothing

    def judge_selected(self, verdict: Verdict) -> None:
        """As the tool for DIFFICULT, EXCLUDE or DELETE does."""
        self._box_verdicts[verdict].trigger()

    def relabel_selected(self, class_name: str) -> None:
        self._change("change of class", class_name=class_name)

    def relabel_pointed(self, class_name: str) -> None:
        """The proposal under the pointer, which that accepts, or else the selected box."""
        if pointed := self.canvas.pointed_proposal:
            self.canvas.select(pointed.key)
        self.relabel_selected(class_name)

    def clear(self) -> None:
        self.show_image(None)

    def showEvent(self, event: QShowEvent) -> None:
        self.canvas.setFocus(Qt.FocusReason.OtherFocusReason)

    def _flag(self, text: str, toggle: Callable[[], None], key: str, glyph: str, tip: str) -> QAction:
        flag = action(self, text, toggle, key, glyph=glyph, tip=tip, checkable=True)
        flag.triggered.connect(self._refresh)  # in case the change was refused
        return flag

    def _follow_hiding(self) -> None:
        self.canvas.viewing.hides_boxes = self._hide.isChecked()
        self.sheet.update()
        self._refresh()

    def _show_boxes(self) -> None:
        """Whenever there may be new ones, so that none is accepted unseen."""
        if self._hide.isChecked():
            self._hide.trigger()

    def _reload(self) -> None:
        self._show_boxes()
        work, dataset = self._work, self._editing.dataset
        self.canvas.class_name = self._workspace.class_name
        if work is None or dataset is None or work.image not in dataset:
            self.canvas.show_record(None, {})
        else:
            self.canvas.show_record(dataset.image(work.image), work.open_proposals())

    def _refresh(self) -> None:
        canvas = self.canvas
        selected = canvas.selected if canvas.ready else None
        self.title.setText(canvas.record.path.name if canvas.record else "")
        for command in self._need_a_box:
            command.setEnabled(selected is not None)
        self._difficult.setChecked(selected is not None and selected.difficult)
        self._exclude.setChecked(selected is not None and selected.excluded)
        self._draw.setEnabled(canvas.record is not None)
        self._step.setEnabled(self.clicks.choices > 1)
        self.get_networks.setVisible(canvas.drawing and bool(missing(LABELLING_WEIGHTS)))
        self._draw.setChecked(canvas.drawing)
        for command in self._answers:
            command.setEnabled(canvas.ready and bool(canvas.proposals))
        # The check box and the answers take turns. Both at once, however briefly, would widen the window.
        if not canvas.proposals:
            self._answer_tools.hide()
        self._offer_complete()
        # In a sheet only their keys serve: on its way to a button, the pointer would cross other images.
        self._box_tools.setVisible(not self.sheet.works)
        self._answer_tools.setVisible(self._verdict_keys and bool(canvas.proposals) and not self.sheet.works)
        self.hint.setText(self._advice(selected))

    def _advice(self, selected: Label | None) -> str:
        canvas = self.canvas
        if canvas.viewing.hides_boxes:
            return "The boxes are hidden. H shows them again."
        has_just_clicked = canvas.drawing and self.clicks.has_taken
        if self._verdict_keys and canvas.record and not has_just_clicked:
            if not takes_proposals(canvas.record) and self._unfinished() and (canvas.drawing or not selected):
                return f"{NO_TEST_PROPOSALS} {'Click each object' if canvas.drawing else 'Press W to draw'}."
            if self.sheet.awaits_proposals():
                return "Looking for boxes to propose…"
            if canvas.proposals or self.sheet.works:
                return self._proposal_advice(selected)
        if canvas.drawing:
            return self._drawing_advice()
        if selected is not None:
            size = f"{selected.box.width:.0f} × {selected.box.height:.0f} px"
            return f"{size}. Drag the box or its edges; S snaps it, and Tab goes to the next."
        if self._finish.isEnabled() and self._unfinished():
            return "Press W to draw boxes, and F once every object has one."
        if not self.canvas.labels:
            return "Press W to draw boxes. Scroll to zoom."
        return "Click a box to change it, or press W to draw one. Scroll to zoom."

    def _proposal_advice(self, selected: Label | None) -> str:
        canvas, tiles = self.canvas, len(self.sheet.works)
        where = " in the framed image" if tiles else ""
        waiting = f"{count(len(canvas.proposals), 'box', 'boxes')} proposed{where}."
        if selected and selected.key in canvas.proposals:
            return f"{waiting} Space accepts this one, N dismisses it, and a drag adjusts it."
        if tiles:
            return f"{waiting} F finishes all {tiles}, and V shows this one alone."
        return (
            f"{waiting} {self.suggestion or 'Right-click the wrong ones, add what is missing, and press F.'}"
        )

    def _drawing_advice(self) -> str:
        preparing = self.clicks.preparing
        if not preparing.awake:
            return "Drag from corner to corner. Esc stops drawing."
        if self.suggestion and not self.clicks.has_taken and self.canvas.labels:
            return self.suggestion
        if preparing.image is None:
            return "Getting this image ready for clicks… You can drag a box meanwhile."
        if (offer := self.canvas.offer) and self.canvas.guess_class(offer):
            return "Click to take this box. Its class is a guess; a number chooses one instead."
        if self.clicks.choices > 1 and self.clicks.has_taken:
            return "Not the right box? Q exchanges it, and its handles adjust it."
        if self.clicks.choices > 1 and self.canvas.offer is not None:
            return "Click to take this box, or press Q for another. Esc stops drawing."
        return "Click the middle of an object, or drag a box around it. Esc stops drawing."

    def _unfinished(self) -> bool:
        record = self.canvas.record
        return record is not None and not all(map(record.is_complete_for, self._workspace.classes.names))

    def _finish_image(self) -> None:
        names = self._workspace.classes.names
        if self._is_seen() and self._work and self._work.finish(names, self.sheet.others_on_screen()):
            self.finished.emit()

    def _is_seen(self) -> bool:
        """Proposals come by themselves, and may do so just as a key goes down."""
        if unseen := self._glance.isActive():
            self._workspace.told.emit("New boxes have just been proposed. Look at them, and press again.")
        return not unseen

    def _offer_complete(self) -> None:
        """Only where the files do not already say that the class is fully labelled."""
        record, name = self.canvas.record, self._workspace.class_name
        matters = bool(record and name and (not record.labelled or name in record.started_classes))
        waiting = bool(self.canvas.proposals)
        is_open = bool(record and name and (not record.labelled or record.started_classes))
        tiles = len(self.sheet.works)
        can_finish = self._verdict_keys and (is_open or waiting or bool(tiles))
        if matters or can_finish or (self._verdict_keys and record and not record.labelled):
            self._questions.show()
        self._finish.setEnabled(can_finish and self.canvas.ready)
        alone = "Accept and finish" if waiting else "Finish image"
        self._finish.setText(f"Accept and finish all {tiles}" if tiles else alone)
        self._finish_tool.setVisible(can_finish)
        self.complete.setVisible(matters and not waiting and not tiles)
        self._mark_complete.setEnabled(matters)
        self.complete.setText(menu_text(f"Every “{name[:30]}” in this image has its box"))
        self.complete.setChecked(record is not None and record.is_complete_for(name))

    def _toggle_complete(self) -> None:
        if record := self.canvas.record:
            name, waiting = self._workspace.class_name, self.canvas.proposals.values()
            complete = not record.is_complete_for(name)
            if complete and any(class_key(proposal.class_name) == class_key(name) for proposal in waiting):
                self._workspace.told.emit(_ANSWER_FIRST)
            else:
                self._editing.set_complete(record.name, name, complete)
        self._refresh()

    def _toggle_drawing(self) -> None:
        self.canvas.set_drawing(not self.canvas.drawing)
        self.canvas.setFocus()

    def _toggle_close_up(self) -> None:
        if (selected := self.canvas.selected) and self.canvas.close_up != selected.box:
            self.canvas.zoom_to(selected.box)
        else:
            self.canvas.fit()

    def _add(self, class_name: str, box: Box, difficult: bool = False) -> None:
        if (work := self._work) and not class_name:
            self._workspace.add_classes(dialogs.ask_new_classes(self, []))
        if work and (name := class_name or self._workspace.class_name):
            label = Label(new_label_key(), name, box, difficult)
            if work is self._work and work.add(label):
                self.canvas.select(label.key)

    def _change(self, name: str, **fields: Any) -> None:
        if (work := self._work) and (selected := self.canvas.selected):
            key = work.change(selected.key, name, **fields)
            if key is not None and work is self._work:
                self.canvas.select(key)

    def _judge(self, verdict: Verdict, keys: Sequence[str]) -> None:
        """After an answer to a proposal, the next is selected."""
        waiting = list(self.canvas.proposals)
        if self._work is None or not self._work.judge(verdict, keys):
            return
        if keys[0] in waiting:
            place = waiting.index(keys[0])
            in_turn = (*waiting[place:], *waiting[:place])
            self.canvas.select(next((key for key in in_turn if key in self.canvas.proposals), None))
            self.canvas.keep_selected_in_view()

    def _judge_selected(self, verdict: Verdict) -> None:
        if selected := self.canvas.selected:
            self._judge(verdict, [selected.key])

    def _answer_one(self, verdict: Verdict) -> None:
        """With no proposal selected, the key selects one, so that none is answered unseen."""
        waiting, selected = self.canvas.proposals, self.canvas.selected
        for key, proposal in waiting.items():
            if selected and selected.key in (key, proposal.replaces and proposal.replaces.key):
                self._judge(verdict, [key])
                return
        self.canvas.select(next(iter(waiting)))
        self.canvas.keep_selected_in_view()

    def _answer_all(self, verdict: Verdict) -> None:
        if self._is_seen():
            self._judge(verdict, list(self.canvas.proposals))

    def _refuse(self, key: str) -> None:
        if self._work is not None:
            self._work.judge(Verdict.DISMISS, [key])

    def _toggle_difficult(self) -> None:
        if (selected := self.canvas.selected) and selected.difficult:
            self._change(Verdict.DIFFICULT, difficult=False)
        else:
            self._judge_selected(Verdict.DIFFICULT)

    def _toggle_excluded(self) -> None:
        if selected := self.canvas.selected:
            self._judge_selected(Verdict.INCLUDE if selected.excluded else Verdict.EXCLUDE)

    def _relabel(self) -> None:
        if (selected := self.canvas.selected) is None:
            return
        name = dialogs.ask_class(self, self._workspace.classes.names, selected.class_name)
        if name and self.canvas.selected == selected:  # background work may have moved on meanwhile
            self.relabel_selected(name)

    def _duplicate(self) -> None:
        if (label := self.canvas.selected) and (record := self.canvas.record):
            box = dragged(label.box, WHOLE, _COPY_OFFSET, _COPY_OFFSET, record)
            self._add(label.class_name, box, label.difficult)
