"""The rules, zones and lines in force, each with what it comes to in the picture on show."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QListWidget, QListWidgetItem, QSpinBox, QWidget

from hdpm_app.state.counting import last_plan
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import STRETCH, action, button, chooser, column, label, row, tool, tooltip
from hdpm_app.widgets.theme import icon
from hdpm_core.base.wording import count as count_text
from hdpm_core.counting.counts import Count
from hdpm_core.counting.plan import ANY, Line, Region, Rule, Zone

_COMPARISONS = {"exactly": "=", "at least": ">=", "at most": "<="}
_MOST_ROWS = 4.5  # in view


class PlanPanel(QWidget):
    drawing_wanted = Signal(str)  # a kind of region

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._counting = workspace, workspace.counting
        self._shown: object = None
        self.parts = QListWidget()
        self.parts.setAccessibleName("Rules, zones and lines")
        self.parts.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.rule_dialog = RuleDialog(self)
        self.add_rule = action(
            self, "Rule", self._ask_rule, "R", glyph="check-circle-outline", tip="Say which counts pass"
        )
        self.add_zone = action(
            self,
            "Zone",
            lambda: self.drawing_wanted.emit(Zone.kind),
            "Z",
            glyph="vector-polygon",
            tip="Count only in a part of the picture",
        )
        self.add_line = action(
            self,
            "Line",
            lambda: self.drawing_wanted.emit(Line.kind),
            "L",
            glyph="vector-line",
            tip="Count the objects that cross a line in a video",
        )
        self.remove = action(
            self, "Remove the chosen rule, zone or line", self._remove, glyph="delete-outline"
        )
        self.save = action(
            self,
            "Save the plan…",
            self._save,
            glyph="content-save-outline",
            tip="Save the plan, for another day or the command line",
        )
        self.open = action(self, "Open a plan…", self._open, glyph="folder-open-outline")
        self.restore = action(
            self, "Take up the last plan", lambda: self._counting.open_plan(last_plan()), glyph="history"
        )
        heading = row(
            label("Plan", "heading"),
            STRETCH,
            *map(tool, (self.restore, self.open, self.save, self.remove)),
            spacing=0,
        )
        adding = row(
            *(tool(each, text=True) for each in (self.add_rule, self.add_zone, self.add_line)),
            STRETCH,
            spacing=0,
        )
        self.setLayout(column(heading, self.parts, adding, spacing=2))
        self.rule_dialog.accepted.connect(
            lambda: self._counting.set_plan(self._counting.plan.adding(self.rule_dialog.rule))
        )

    def show_count(self, count: Count | None, *, moving: bool) -> None:
        parts = self._counting.plan.parts
        if (shown := (parts, id(count), moving)) == self._shown:
            return
        self._shown, self._count = shown, count  # which is kept, so that its id stays its own
        if self.parts.count() != len(parts):
            self.parts.clear()
        for place, part in enumerate(parts):
            item, (glyph, role, text) = (
                self.parts.item(place) or QListWidgetItem(self.parts),
                _describe(part, count),
            )
            item.setIcon(icon(glyph, role))
            item.setText(text)
            item.setToolTip(tooltip(text))
        self.parts.setFixedHeight(round(min(len(parts), _MOST_ROWS) * self.parts.sizeHintForRow(0)))
        if self.parts.currentRow() < 0:
            self.parts.setCurrentRow(len(parts) - 1)
        self.parts.setVisible(bool(parts))
        self.add_line.setEnabled(moving)
        self.remove.setEnabled(bool(parts))
        self.restore.setEnabled(not parts and last_plan().exists())

    def _ask_rule(self) -> None:
        self.rule_dialog.ask(list(self._workspace.detecting.thresholds))

    def _remove(self) -> None:
        plan = self._counting.plan
        self._counting.set_plan(plan.without(plan.parts[self.parts.currentRow()]))

    def _save(self) -> None:
        if path := dialogs.ask_where_to_save(self, "Save the plan", "plan.json"):
            self._counting.save_plan(path)

    def _open(self) -> None:
        if path := dialogs.ask_plan(self):
            self._counting.open_plan(path)


def _describe(part: Rule | Region, count: Count | None) -> tuple[str, str, str]:
    """An icon, its colour, and words."""
    if isinstance(part, Rule):
        if count is None:
            return "circle-outline", "muted", str(part)
        if part.holds(count.counts):
            return "check-circle", "good", f"{part}: pass"
        return (
            "close-circle",
            "bad",
            f"{part}: {'fail' if part.class_name in (*count.counts, ANY) else 'no such class'}",
        )
    facts = []
    if count is not None and isinstance(part, Zone):
        facts.append(count_text(count.zones.get(part.name, 0), "object"))
        facts += [f"{count.seconds_in(part.name):,.1f} s"] * (count.events is not None)
    elif count is not None and count.events is not None and isinstance(part, Line):
        facts = [f"{count.crossings(part.name, way):,} {way}" for way in part.directions]
    glyph = "vector-polygon" if isinstance(part, Zone) else "vector-line"
    return glyph, "muted", ": ".join(filter(None, [part.name, ", ".join(facts)]))


class RuleDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, modal=True)
        self.setWindowTitle("Add a rule")
        self.comparison, self.classes = chooser("How the count must compare"), chooser("The class to count")
        self.comparison.addItems(list(_COMPARISONS))
        self.number = QSpinBox(maximum=999_999)
        self.number.setAccessibleName("The number")
        self.number.setToolTip("How many objects")
        add = button("Add", "plus", "Add this rule to the plan", self.accept, primary=True)
        buttons = row(STRETCH, button("Cancel", "close", "", self.reject), add)
        sentence = row(label("To pass, it must have"), self.comparison, self.number, self.classes)
        self.setLayout(
            column(sentence, label("For “no scratch”, ask for exactly 0.", "muted"), buttons, margin=16)
        )
        add.setDefault(True)

    @property
    def rule(self) -> Rule:
        return Rule(
            self.classes.currentData(), _COMPARISONS[self.comparison.currentText()], self.number.value()
        )

    def ask(self, class_names: list[str]) -> None:
        self.classes.clear()
        for name in class_names:
            self.classes.addItem(name, name)
        if class_names[1:] and ANY not in class_names:
            self.classes.addItem("of all classes together", ANY)
        self.show()
