"""What the user can do with a whole sub-category: name it, and make it a class."""

from collections.abc import Sequence

from PySide6.QtWidgets import QInputDialog, QWidget

from hdpm_app.state.jobs import CancellableTask
from hdpm_app.state.loading import tasks
from hdpm_app.state.regrouping import sort_labels, splitting_off
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.train.picker import Picker
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import STRETCH, action, column, row, tool
from hdpm_app.widgets.status import Activity
from hdpm_core.backbones.weights import missing
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.wording import count
from hdpm_core.data.classes import class_key
from hdpm_core.evaluation.look_alikes import LookAlike
from hdpm_core.model.model import Model
from hdpm_core.model.tree import ROOT_ID, Tree


class GroupActions(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._tree: Tree | None = None
        self._node_id = ROOT_ID
        self._task = CancellableTask(self, workspace.jobs)
        commands = (
            ("Name", self._name, "F2", "rename-box", "Give this sub-category a name of your own"),
            ("Make class", self._make_class, "M", "call-split", "Give its boxes a class of their own"),
        )
        self.name, self.make_class = buttons = [
            tool(action(self, text, act, key, glyph=glyph, tip=tip), text=True)
            for text, act, key, glyph, tip in commands
        ]
        self.setLayout(column(row(*buttons, STRETCH, spacing=0), Activity(self._task), spacing=2))
        workspace.editing.opened.connect(self._task.cancel)
        workspace.training.model_changed.connect(self._task.cancel)

    def show_node(self, tree: Tree | None, node_id: str) -> None:
        self._tree, self._node_id = tree, node_id
        training = self._workspace.training
        is_group = tree is not None and node_id != ROOT_ID
        self.setVisible(is_group or self._task.running)
        lasts = training.finished or not training.in_stages
        self.name.defaultAction().setEnabled(is_group and lasts and training.live is None)
        detects = tree is not None and training.model and tree.class_name in training.model.class_names
        self.make_class.defaultAction().setEnabled(
            is_group and bool(detects) and training.live is None and self._workspace.dataset is not None
        )

    def _name(self) -> None:
        if (tree := self._tree) is None:
            return
        node_id, question = self._node_id, "Its name, or nothing for the usual one:"
        text, accepted = QInputDialog.getText(
            self, "Name the sub-category", question, text=tree.names.get(node_id, "")
        )
        if accepted:
            try:
                self._workspace.training.name_node(tree.class_name, node_id, text)
            except HdpmError as error:
                self._workspace.failed.emit(str(error))

    def _make_class(self) -> None:
        """The class's boxes that training never placed are sorted too, or the test split would be wrong."""
        workspace, tree, node_id = self._workspace, self._tree, self._node_id
        if tree is None or workspace.dataset is None or (model := self._model()) is None:
            return
        old, (members, unplaced) = tree.class_name, sort_labels(workspace.dataset, tree, node_id)
        if not members:
            workspace.told.emit(f"None of this sub-category's boxes is a “{old}” any longer.")
            return
        known, node_name = workspace.classes.names, tree.names.get(node_id, "")
        offered = "" if class_key(node_name) in map(class_key, known) else node_name
        if not (new := dialogs.ask_class(self, [offered, *known], offered)):
            return
        if new == old:
            workspace.told.emit(f"These boxes are “{old}” already. Choose another name.")
            return

        def move(picked: Sequence[LookAlike]) -> None:
            moved = members | {(match.image.name, match.label.key) for match in picked}
            dataset = workspace.dataset
            if dataset and workspace.editing.apply("new class", splitting_off(dataset, old, new, moved)):
                workspace.told.emit(
                    f"Moved {count(len(moved), 'box', 'boxes')} to “{new}”. “Train anew” learns it."
                )

        if not unplaced:
            move([])
            return
        question = (
            f"“{new}” gets this sub-category's {count(len(members), 'box', 'boxes')}. These “{old}” boxes "
            f"are in no sub-category, such as those of the test split. Pick those that are “{new}” too. "
            "The most alike come first. Test boxes are never picked for you, as that would inflate its AP."
        )

        def offer(found: Sequence[LookAlike]) -> None:
            picker = Picker(self.window(), workspace.pictures, found, question, "Make the class")
            picker.accepted.connect(lambda: move(picker.picked))
            picker.open()

        self._task.start(
            "Comparing the boxes",
            lambda monitor: tasks.LookAlikeFinder(model, tree, node_id).among_labels(unplaced, monitor),
            offer,
        )

    def _model(self) -> Model | None:
        """The run's, unless its pretrained networks have yet to be fetched, which is then offered."""
        model = self._workspace.training.model
        if model is not None and missing(model.weights):
            self._workspace.offer_model()
            return None
        return model
