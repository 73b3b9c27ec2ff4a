"""The items to review beside the editor. A verdict goes to all that are selected, and on to the next."""

from itertools import takewhile

from PySide6.QtGui import QShortcut, QShowEvent
from PySide6.QtWidgets import QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.review_items import Item
from hdpm_app.state.workspace import Workspace
from hdpm_app.views import navigation
from hdpm_app.views.review.bench import Bench
from hdpm_app.views.review.item_list import ItemList
from hdpm_app.widgets.controls import PAGE_MARGIN, action, button, column, panel, splitter
from hdpm_app.widgets.status import Activity, ContentOrAdvice
from hdpm_core.data.editing.verdicts import Verdict

_MEANWHILE = "Meanwhile, “Outliers” shows what training left out or could not fit."


class ReviewPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._reviewing = workspace, workspace.reviewing
        self.listing, self.bench = ItemList(workspace), Bench(workspace)
        self.grid, self.editor = self.listing.grid, self.bench.editor
        self.activity = Activity(self._reviewing.checking, counted=False)
        self.train_again = navigation.train_again(workspace)
        self._side = panel(self.listing, self.activity, self.train_again, grow=self.listing)

        self._go = navigation.go_to_train(workspace)
        tip = "Each box is judged by a model that never saw its image. That may take minutes"
        self.check = button("Check the labels", "magnify", tip, workspace.check_labels, primary=True)
        self.show_all = button(
            "Show the whole queue", "filter-off-outline", "Lift the filters", self.listing.show_everything
        )
        self.stack = ContentOrAdvice(
            self.bench, "clipboard-check-outline", self._go, self.check, self.show_all
        )
        self.setLayout(column(splitter(self._side, self.stack, (360, 820)), margin=PAGE_MARGIN))

        # With the bench hidden, one key too many must not fall through to the grid, and choose a box unseen.
        self._spare_keys = QShortcut(self.grid)
        self._spare_keys.setKeys(self.bench.verdicts.keys)
        self._back = action(
            self.grid, "Back to the last item, once the queue has ended", lambda: self.grid.step(0), "A"
        )

        self.listing.changed.connect(self._show)
        self.editor.stepped.connect(self.grid.step)
        self.bench.verdicts.clicked.connect(self._judge)
        self.bench.verdicts.keyed.connect(self._judge_by_key)
        self.bench.verdicts.next.clicked.connect(self._pass_over)
        for signal in (self._reviewing.changed, workspace.training.changed, workspace.class_changed):
            signal.connect(self._refresh)
        workspace.corrections.changed.connect(self._offer_training)
        workspace.editing.opened.connect(self.listing.refresh)  # no item may outlive its dataset

    def showEvent(self, event: QShowEvent) -> None:
        self._workspace.corrections.watch()
        self._refresh()

    def reveal(self, image: str, key: str) -> bool:
        """Show what undo or redo has just changed, if it concerns any item."""
        listing, dataset = self.listing, self._workspace.dataset
        queue = self._reviewing.queue
        if not (listing.source and listing.source.turned) and queue and queue.turned:
            listing.show_queue()
        turned = listing.source.turned if listing.source else []
        # Taking back an edit also closes any item that only this edit had raised.
        if turned := [item for item in turned if item.is_open] or turned:
            listing.bring_back(turned)
            if dataset is not None and listing.current is not None:
                self.bench.select_item(dataset.image(listing.current.case.image))
            return True
        if not (in_image := [item for item in listing.items if item.case.image == image]):
            return False
        if of_label := [item for item in in_image if item.case.label_key == key]:
            listing.select(of_label)
        elif listing.current not in in_image:
            listing.select(in_image[:1])
        self.editor.canvas.select(key)
        self.editor.canvas.keep_selected_in_view()
        return True

    def _judge_by_key(self, verdict: Verdict) -> None:
        """X, E and Del keep their meaning for any other box that the user has selected in the image."""
        selected = self.listing.selected()
        turned_away = len(selected) == 1 and not (selected[0].is_open and self.bench.item_is_selected)
        if turned_away and verdict not in (Verdict.ACCEPT, Verdict.KEEP):
            self.editor.judge_selected(verdict)
        else:
            self._judge(verdict)

    def _judge(self, verdict: Verdict) -> None:
        if not (selected := self.listing.selected()):
            return
        judged = [item for item in selected if item.is_open and item.takes(verdict)]
        if len(selected) == 1 and judged and not self.editor.canvas.ready:
            return  # it has not been seen yet
        if self._workspace.editing.judge_each(verdict.value, [item.ruling(verdict) for item in judged]):
            self._go_on(selected[0] if judged else selected[-1], judged=bool(judged))

    def _pass_over(self) -> None:
        self._go_on(self.listing.selected()[-1], judged=False)

    def _go_on(self, last: Item, *, judged: bool) -> None:
        """In the order of the list. What a verdict has just raised further up is not left behind."""
        listing = self.listing
        turned = listing.source.turned if judged and listing.source else []
        above = takewhile(lambda item: item is not last, listing.items)
        raised = (item for item in above if item.is_open and item in turned)
        following = next(raised, None) or listing.open_after(last)
        listing.select([following] if following else [])
        self.grid.look_ahead()

    def _refresh(self) -> None:
        if self.isVisible():
            self._reviewing.prepare()
            self.listing.refresh()

    def _show(self) -> None:
        workspace, item = self._workspace, self.listing.current
        self._side.setVisible(workspace.dataset is not None and bool(workspace.training.trees))
        self._offer_training()
        self._back.setEnabled(item is None and self.grid.count() > 0)  # otherwise the key is the editor's
        self._spare_keys.setEnabled(item is None)
        if item is None or workspace.dataset is None:
            if self.bench.isAncestorOf(self.focusWidget()):
                self.grid.setFocus()  # or it passes to a button, which one Space too many would press
            self.bench.clear()
            self._advise()
            return
        self.stack.show_content()
        self.bench.show_item(item, workspace.dataset.image(item.case.image))
        self.bench.offer([selected for selected in self.listing.selected() if selected.is_open])
        self._load_ahead(item)

    def _offer_training(self) -> None:
        """An edit counts at once, since finding out whether the run lacks it takes a moment."""
        workspace = self._workspace
        corrected = workspace.corrections.outdated or bool(workspace.editing.done)
        self.train_again.setEnabled(workspace.training.run is not None and corrected)

    def _load_ahead(self, item: Item) -> None:
        if (dataset := self._workspace.dataset) and (following := self.listing.open_after(item)):
            record = dataset.image(following.case.image)
            self._workspace.pictures.get(Picture.large(record.path, record.upright))

    def _advise(self) -> None:
        workspace, listing, advise = self._workspace, self.listing, self.stack.advise
        training = workspace.training
        if listing.source is not None:
            self._advise_on_list()
        elif training.trees and workspace.dataset is None:
            advise("The run's dataset is not open", "Open the dataset's folder to review its labels.")
        elif training.live is not None and listing.shows_queue:
            advise("Training is under way", f"The labels are ranked when it ends. {_MEANWHILE}")
        elif training.live is not None:
            advise("Training has just begun", "Outliers appear here as soon as there is a first model.")
        elif training.loading:
            advise("Opening the run", "")
        elif listing.shows_queue and self._reviewing.checking.running:
            how = "Each box is judged by a model that never saw its image. That is done once for a run."
            advise("Checking the labels", f"{how} {_MEANWHILE}")
        elif listing.shows_queue and self._reviewing.can_check:
            advice = "Check them to get a queue of the boxes that may be wrong or missing."
            advise("The labels are not checked yet", advice, self.check)
        elif training.folder is not None and not training.finished:
            advise("The run is not finished", "Resume it on the Train page to get a queue.", self._go)
        else:
            advice = "A trained model can tell which boxes may be wrong or missing. Train first."
            advise("Nothing to review yet", advice, self._go)

    def _advise_on_list(self) -> None:
        listing, advise = self.listing, self.stack.advise
        if any(item.is_open for item in listing.items):
            advise("Choose a box", "Click a thumbnail. Ctrl and Shift select several.")
        elif listing.is_filtered and listing.source and any(item.is_open for item in listing.source.all):
            advise("None left with these filters", "Other items still wait.", self.show_all)
        elif listing.source and listing.source.all:
            advice = "Train again to learn from your corrections. “Save edits” writes them into the dataset."
            advise("All checked", advice)
        elif listing.shows_queue:
            advise("No label is suspect", "You can still edit any box in Dataset.")
        else:
            advice = "Choose another sub-category, another class at the top, or the ranked queue."
            advise(f"No outliers of “{self._workspace.class_name}” here", advice)
