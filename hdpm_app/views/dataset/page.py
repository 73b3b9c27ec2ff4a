"""The dataset's figures and problems, its images as a grid, and the editor or the grid of proposals."""

from collections.abc import Mapping, Sequence

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.preparing import AHEAD
from hdpm_app.state.proposing import Proposing
from hdpm_app.state.wording import NO_TEST_PROPOSALS
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views import navigation
from hdpm_app.views.dataset.browser import Browser
from hdpm_app.views.dataset.number_keys import NumberKeys
from hdpm_app.views.dataset.proposal_grid import ProposalGrid
from hdpm_app.views.dataset.summary import Summary
from hdpm_app.widgets.controls import PAGE_MARGIN, column, holder, panel, row, splitter
from hdpm_app.widgets.editor import BoxEditor
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_core.backbones.weights import LABELLING_WEIGHTS, missing
from hdpm_core.base.wording import count
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import SAME_SUGGESTION
from hdpm_core.data.editing.proposals import Proposal, takes_proposals
from hdpm_core.labelling.sheets import Route, SheetShape, sheet_shape, suits_sheets
from hdpm_core.ops.detections import Detection


class DatasetPage(QWidget):
    KEYS = (
        ("1, 2, 3…", "Give the selected box that class. While drawing, or with none selected, choose it"),
        ("Alt+1, Alt+2…", "Give that class to the proposal under the pointer, or else to the selected box"),
        ("Right click", "Dismiss the proposed box under the pointer"),
    )

    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace = workspace
        self._alike_in: str | None = None  # the image that shows what “Find more like this” has found
        self._route = Route(self._following)
        # These come first, to be cleared before the browser chooses an image of a new dataset.
        self.proposing = Proposing(self, workspace)
        self.editor = BoxEditor(workspace)
        workspace.editing.opened.connect(self._begin)
        self.summary = Summary(workspace, self.proposing, self.editor.canvas)
        self.browser = Browser(workspace, self.proposing, commands.add_photos, lambda: self.editor.image_name)
        self.proposal_grid = ProposalGrid(workspace, self.proposing)
        sidebar = panel(self.summary)
        sidebar.setFixedWidth(250)
        self._work = work = QStackedWidget()
        self._browser_panel = panel(self.browser, margin=8)
        self._editor_panel = panel(self.editor, margin=8)
        work.addWidget(splitter(self._browser_panel, self._editor_panel, (160, 740)))
        work.addWidget(panel(self.proposal_grid, margin=10))

        self._open = navigation.open_dataset(commands)
        self._demo = navigation.try_demo(commands)
        self.stack = ContentOrAdvice(
            holder(row(sidebar, work, spacing=10, grow=work)),
            "image-multiple-outline",
            self._open,
            self._demo,
        )
        self.setLayout(column(self.stack, margin=PAGE_MARGIN))

        canvas = self.editor.canvas
        numbers = NumberKeys(
            self, workspace, lambda: (self.editor.image_name, canvas.selected and canvas.selected.box)
        )
        numbers.typed.connect(self._take_class)
        numbers.settled.connect(lambda name: self.proposal_grid.accept_as(name) if self._in_grid else None)
        workspace.adding.added.connect(self._show_added)
        self.summary.problems.image_wanted.connect(self.reveal)
        self.summary.proposals.more_wanted.connect(self._find_more)
        self.summary.proposals.grid_wanted.connect(self._show_grid)
        self.proposal_grid.closed.connect(lambda: self._show_grid(False))
        self.proposal_grid.image_wanted.connect(self._show_proposal)
        self.summary.proposals.sheet.triggered.connect(self._follow_sheet_switch)
        self.browser.chosen.connect(self._show_image)
        self.browser.gallery.toggled.connect(self._show_gallery)
        self.editor.sheet.entered.connect(self._show_image)
        canvas.guess_class = self._guess_class
        self.summary.proposals.guessing.toggled.connect(lambda: canvas.update())
        workspace.class_chosen.connect(lambda: self.summary.proposals.guessing.setChecked(False))
        self.editor.sheet.awaits_proposals = self._awaits_proposals
        self.editor.stepped.connect(self._step)
        self.editor.finished.connect(self._go_on)
        self.editor.clicks.networks_came.connect(self.proposing.learning.go_on)
        canvas.selection_changed.connect(self._offer_more)
        workspace.editing.revisited.connect(self._follow_proposals)
        workspace.editing.changed.connect(self._show_proposals)  # now, and not with some later search
        workspace.proposals_sent.connect(self._take_proposals)
        workspace.edit_wanted.connect(self._show_box)
        self.proposing.changed.connect(self._follow_proposals)
        self.proposing.finding.ended.connect(self._report_alike)
        self._begin()

    def reveal(self, image: str, key: str | None = None) -> None:
        self._show_grid(False)
        self.browser.gallery.setChecked(False)
        self.browser.choose(image)
        self._show_image(image)
        if any(label.key == key for label in self._workspace.editing.labelling(image).labels):
            self.editor.canvas.select(key)
            self.editor.canvas.keep_selected_in_view()

    def showEvent(self, event: QShowEvent) -> None:
        self.proposing.learning.set_watched(True)

    def hideEvent(self, event: QHideEvent) -> None:
        self.proposing.learning.set_watched(False)

    @property
    def _in_grid(self) -> bool:
        return self._work.currentIndex() == 1

    def _begin(self) -> None:
        self._route = Route(self._following)
        self.summary.proposals.sheet.setChecked(False)
        self.summary.proposals.guessing.setChecked(False)
        self._browser_panel.show()
        self.browser.gallery.setChecked(False)
        self._show_grid(False)
        self._offer_more()
        if self._workspace.dataset is None:
            advice = (
                "Open a folder of photos, with labels in any common format or with none, or drop one here."
            )
            self.stack.advise("No dataset is open", advice, self._open, self._demo)
        else:
            self.stack.show_content()

    # Going from image to image

    def _show_image(self, image: str | None) -> None:
        """Within a sheet, the tools just move to it."""
        self._route.show(image)
        if self._alike_in not in self._route.on_show:
            self._alike_in = None
        self._inform_learner()
        self._show_sheet()
        self.editor.show_image(image, self._proposals_of(image))
        self._expect()

    def _show_sheet(self) -> None:
        names = self._route.on_show if len(self._route.on_show) > 1 else ()
        self.editor.sheet.show_images({name: self._proposals_of(name) for name in names}, self._route.shape)

    def _show_gallery(self, shown: bool) -> None:
        self.editor.canvas.select(None)  # or a number key would change a box that is out of sight
        self._editor_panel.setVisible(not shown)
        (self.browser.grid if shown else self.editor.canvas).setFocus()

    def _follow_sheet_switch(self) -> None:
        self.browser.gallery.setChecked(False)
        wanted, dataset = self.summary.proposals.sheet.isChecked(), self._workspace.dataset
        shape = sheet_shape(dataset.images, *self._sheet_room()) if wanted and dataset else SheetShape()
        self._route.reshape(shape, self.editor.image_name)
        self._browser_panel.setVisible(not wanted)
        self.editor.suggestion = ""
        self._follow_route()
        self.editor.canvas.setFocus()

    def _sheet_room(self) -> tuple[int, int]:
        """It gets the browser's too."""
        return self._work.width(), self.editor.sheet.height()

    def _inform_learner(self) -> None:
        on_show = () if self._in_grid else self._route.on_show
        self.proposing.learning.look_at(self.browser.names, on_show, whole_folder=self._in_grid)
        self.summary.proposals.refresh()

    def _following(self, number: int, shown: Sequence[str]) -> list[str]:
        """The images to go to when those that are `shown` are finished."""
        learning = self.proposing.learning
        if learning.enabled and self.summary.proposals.useful_first.isChecked():
            sent = self.proposing.sent_and_waiting(but={*learning.learner.pool.skipped, *shown})[:number]
            return sent + learning.learner.next_images(number - len(sent), {*shown, *sent})
        return self.browser.after(shown[-1], number) if shown else []

    def _expect(self) -> None:
        """While the learner is at work, its choice may change many times."""
        learning = self.proposing.learning
        if len(self._route.on_show) > 1:
            self.editor.expect([name for name in self._route.on_show if name != self.editor.image_name])
            return
        chosen = self._following(1, self._route.on_show) if learning.wanted and not learning.busy else []
        in_order = self.browser.after(self.editor.image_name or "", AHEAD)
        if chosen or not learning.learner.live.can_propose or not learning.wanted:
            self.editor.expect(list(dict.fromkeys((*chosen, *in_order)))[:AHEAD])

    def _go_on(self) -> None:
        dataset = self._workspace.dataset
        is_alone = self._route.shape.tiles == 1
        suggests = bool(is_alone and dataset and suits_sheets(dataset.images, *self._sheet_room()))
        self.editor.suggestion = "Press F when it is right, or V for several images at once." * suggests
        if self._route.go_on():
            self._follow_route()
        else:
            self._workspace.told.emit("That was the last image. Save your edits, or go on to Train.")

    def _step(self, rows: int) -> None:
        """Going back retraces the way that finishing has taken. Going on passes over a whole sheet."""
        route = self._route
        if route.go_back() if rows < 0 else route.shape.tiles > 1 and route.go_on():
            self._follow_route()
        else:
            self.browser.grid.step(rows)

    def _follow_route(self) -> None:
        if self._route.on_show:
            self.reveal(self._route.on_show[0])

    # Classes

    def _take_class(self, name: str, for_box: bool) -> None:
        """While drawing, the selected box is the one just made, and the number is meant for the next."""
        canvas = self.editor.canvas
        if self._in_grid:
            self.proposal_grid.hold_selection()
        elif for_box and canvas.ready and (canvas.selected or canvas.pointed_proposal):
            self.editor.relabel_pointed(name)
        elif canvas.selected and canvas.ready and not canvas.drawing:
            self.editor.relabel_selected(name)
        else:
            self.summary.classes.choose(name)

    def _guess_class(self, box: Box) -> str | None:
        learning, image = self.proposing.learning, self.editor.image_name
        wanted = learning.enabled and self.summary.proposals.guessing.isChecked()
        return learning.learner.predictions.guess_class(image, box) if wanted and image else None

    # Proposals

    def _proposals_of(self, image: str | None) -> list[Proposal]:
        return self.proposing.of(image or "", with_alike=image == self._alike_in)

    def _awaits_proposals(self) -> bool:
        learning = self.proposing.learning
        return learning.busy and any(map(learning.learner.predictions.is_awaited, self._route.on_show))

    def _show_proposals(self) -> None:
        self._show_sheet()
        self.editor.propose(self._proposals_of(self.editor.image_name))

    def _follow_proposals(self) -> None:
        self._show_proposals()
        self.browser.grid.redraw()
        self._expect()

    def _show_grid(self, shown: bool, *, alike: bool = False) -> None:
        self.summary.proposals.grid.setChecked(shown)
        if shown != self._in_grid:
            self._work.setCurrentIndex(shown)
            self._inform_learner()
            self._offer_more()
        if shown:
            self.proposal_grid.begin(alike=alike)

    def _show_proposal(self, image: str, proposal: Proposal) -> None:
        self._alike_in = image if self.proposal_grid.shows_alike else None
        self.reveal(image)
        canvas = self.editor.canvas
        canvas.select(next((key for key, shown in canvas.proposals.items() if shown == proposal), None))

    def _offer_more(self) -> None:
        for command in (self.summary.proposals.more_here, self.summary.proposals.more_anywhere):
            command.setEnabled(self.editor.canvas.selected is not None and not self._in_grid)

    def _find_more(self, whole_folder: bool) -> None:
        dataset = self._workspace.dataset
        image = self.editor.canvas.record
        label = self.editor.canvas.selected
        if dataset is None or image is None or label is None:
            return
        if not (whole_folder or takes_proposals(image)):
            self._workspace.told.emit(NO_TEST_PROPOSALS)
            return
        if missing(LABELLING_WEIGHTS):
            reason = "Finding more like a box needs pretrained networks."
            self._workspace.weights_wanted.emit(
                reason, LABELLING_WEIGHTS, lambda: self._find_more(whole_folder)
            )
            return
        names = self.browser.names if whole_folder else [image.name]
        place = names.index(image.name)
        others = map(dataset.image, (*names[place + 1 :], *names[:place]))
        images = [image, *(other for other in others if not other.is_complete_for(label.class_name))]
        self._alike_in = None if whole_folder else image.name
        self.proposing.finding.start(
            image, label, list(filter(takes_proposals, images)), self.proposing.learning.learner.live
        )
        if whole_folder:
            self._show_grid(True, alike=True)

    def _report_alike(self) -> None:
        if (
            self._alike_in
            and (image := self.editor.canvas.record)
            and not self.proposing.waiting_alike(image)
        ):
            self._workspace.told.emit(
                "Nothing else in this image looks like that box. [ lowers the confidence needed."
            )

    # What other pages send

    def _show_added(self, names: list[str], detections: Mapping[str, Sequence[Detection]]) -> None:
        self.proposing.add(detections)
        if first := next(iter([*names, *detections]), None):
            self.browser.reset_filters("All images")
            self.reveal(first)

    def _show_box(self, image: str, box: Box) -> None:
        """Select the label that is there, or else mark the place."""
        if (dataset := self._workspace.dataset) is None or image not in dataset:
            return
        self._workspace.go_to(Page.DATASET)
        self.reveal(image)
        canvas = self.editor.canvas
        nearest = max(dataset.image(image).labels, key=lambda label: iou(label.box, box), default=None)
        canvas.select(nearest.key if nearest and iou(nearest.box, box) >= SAME_SUGGESTION else None)
        canvas.spot = None if canvas.selected else box
        canvas.zoom_to(box)

    def _take_proposals(self, detections: Mapping[str, Sequence[Detection]]) -> None:
        dataset, canvas = self._workspace.dataset, self.editor.canvas
        images = [dataset.image(name) for name in detections if name in dataset] if dataset else []
        if tests := sum(not takes_proposals(image) for image in images):
            self._workspace.told.emit(f"Left out {count(tests, 'test image')}. {NO_TEST_PROPOSALS}")
            if tests == len(images):
                return
        self._workspace.go_to(Page.DATASET)
        self.proposing.add(detections)
        if not any(map(self.proposing.waiting, images)):
            self._workspace.told.emit("Each of those detections has its box already, or was dismissed.")
            return
        self._show_grid(False)
        self.editor.clear()
        self.browser.gallery.setChecked(False)
        self.browser.reset_filters("Proposals")
        self.reveal(next(image.name for image in images if self.proposing.waiting(image)))
        canvas.select(next(iter(canvas.proposals), None))
        canvas.setFocus()
