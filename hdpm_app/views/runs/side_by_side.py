"""Two models on the same images: figures by class and sub-category, and the images on which they differ."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import ElidedLabel, column, label, panel, row, splitter, tooltip
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_app.widgets.tables import FigureTable, align_figures
from hdpm_app.widgets.theme import font
from hdpm_core.base.wording import count
from hdpm_core.data.boxes import Box
from hdpm_core.evaluation.assessment import Comparison, Evaluation
from hdpm_core.evaluation.differences import Differences, Disagreement, Mistakes
from hdpm_core.evaluation.recall_groups import RecallGroup, by_sub_category
from hdpm_core.metrics.bootstrap import Gain

_HEADINGS = {
    "Class": "A class has its AP50. Open it for the recall in each of A's sub-categories.",
    "Boxes": "The labelled objects that there are to find.",
    "A": "",
    "B": "",
    "A − B": "An arrow marks a difference that is unlikely to be chance.",
    "95% interval": "For the choice of test images, not the randomness of training. It uses all-point AP.",
}
_PICTURE_SIDE = 640
_SCROLL_BAR_ROOM = 14
_CAPTION_ROOM = 26
Scope = tuple[str | None, RecallGroup | None]  # a class or all, and one of its sub-categories


class _Pairs(ThumbnailGrid):
    """Two to a line."""

    aspect = 0.75

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit()
        super().resizeEvent(event)

    def fit(self) -> None:
        width = max((self.width() - _SCROLL_BAR_ROOM) // 2, 60)
        height = min(round(self.aspect * width) + _CAPTION_ROOM, max(round(0.85 * self.height()), 90))
        self.set_thumbnail_size(QSize(width, height))


class SideBySide(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._shown: tuple[object, ...] = ()
        self._differences: Differences | None = None
        self._evaluation: Evaluation | None = None
        self._scopes: list[Scope] = []
        self.disagreements: list[Disagreement] = []
        self.verdict, self.warning = label(role="heading", wrap=True), label(role="warning", wrap=True)
        self.changes = label(role="muted", wrap=True)
        self.table = FigureTable("The two models by class and by sub-category", list(_HEADINGS))
        self.table.setRootIsDecorated(True)
        self.table.setSelectionMode(FigureTable.SelectionMode.SingleSelection)
        for place, meaning in enumerate(_HEADINGS.values()):
            self.table.headerItem().setToolTip(place, tooltip(meaning))
        self.table.currentItemChanged.connect(self._list_images)

        self.heading = ElidedLabel(role="heading")
        self._names = ElidedLabel(), ElidedLabel()
        self.grid = _Pairs(workspace.pictures, self._describe, QSize(120, 120))
        self.grid.setAccessibleName("The images on which the two differ")
        self.grid.activated.connect(lambda index: self._edit(index.row()))
        self._images = ContentOrAdvice(self.grid, "equal")
        key = ElidedLabel("Colour: a missed object. White dashes: a false positive.", "muted")
        figures = panel(self.verdict, self.warning, self.table, self.changes, margin=10, grow=self.table)
        pictures = panel(self.heading, row(*self._names), self._images, key, margin=10, grow=self._images)
        self.setLayout(column(splitter(figures, pictures, (560, 610))))

    def show_comparison(self, evaluation: Evaluation, comparison: Comparison, names: tuple[str, str]) -> None:
        evaluating = self._workspace.evaluating
        diagnosis, leaves = evaluating.diagnosis(evaluation), evaluating.leaves
        for letter, name, text in zip("AB", names, self._names, strict=True):
            text.setText(f"{letter}: {name}")
        aps = {n: (evaluation.classes[n].accuracy.ap50, b.ap50) for n, b in comparison.baselines.items()}
        ours, theirs = (sum(side) / len(aps) for side in zip(*aps.values(), strict=True))
        where = count(len(evaluation.truth.images), f"{evaluation.split} image")
        self.verdict.setText(
            f"{'mAP50' if len(aps) > 1 else 'AP50'} on {where} is {ours:.1f} for {names[0]} (A), and "
            f"{theirs:.1f} for {names[1]} (B). {_judgement(comparison.mean_gain)}"
        )
        flattered = (("A", evaluation), ("B", comparison.rival))
        self.warning.setText(" ".join(f"{who}: {its.provenance}" for who, its in flattered if its.flattering))
        self.warning.setVisible(bool(self.warning.text()))
        self.changes.setText(_changes_text(evaluating.data_changes))
        if (shown := (diagnosis, comparison, leaves)) == self._shown:
            return
        self._shown, self._evaluation = shown, evaluation
        self._differences = differences = Differences(
            evaluation, diagnosis, comparison, evaluating.rival_thresholds
        )

        rows: list[tuple[Scope, list[str]]] = []
        for name in sorted(aps, key=lambda name: -abs(aps[name][0] - aps[name][1])):
            figures = _ap_texts(diagnosis.boxes(name), *aps[name], comparison.gains[name])
            rows.append(((name, None), [name, *figures]))
            for group in by_sub_category(diagnosis, name, leaves):
                recall, gain = differences.recall(group)
                figures = [f"{group.boxes:,}", f"{group.recall:.0%}", f"{recall:.0%}"]
                rows.append(((name, group), [f"Recall in {group.title}", *figures, *_gain_texts(gain)]))
        if len(aps) > 1:
            figures = _ap_texts(sum(map(diagnosis.boxes, aps)), ours, theirs, comparison.mean_gain)
            rows.insert(0, ((None, None), ["All classes", *figures]))
        self._fill(rows)

    def _fill(self, rows: list[tuple[Scope, list[str]]]) -> None:
        """Each class is followed by its sub-categories, which stay folded while there are other classes."""
        place = self._chosen() if len(rows) == len(self._scopes) else 0
        self._scopes = [scope for scope, _ in rows]
        with QSignalBlocker(self.table):
            self.table.clear()
            parent = top = self.table.invisibleRootItem()
            for number, ((_, group), texts) in enumerate(rows):
                item = QTreeWidgetItem(parent if group else top, texts)
                parent = parent if group else item
                item.setData(0, Qt.ItemDataRole.UserRole, number)
                item.setFont(0, font(self.fontInfo().pixelSize(), bold=group is None))
                item.setToolTip(0, tooltip(texts[0]))
                align_figures(item)
                if number == place:
                    self.table.setCurrentItem(item)
            if top.childCount() == 1:
                self.table.expandAll()
        self._list_images()

    def _chosen(self) -> int:
        return self.table.currentIndex().siblingAtColumn(0).data(Qt.ItemDataRole.UserRole) or 0

    def _list_images(self) -> None:
        if self._differences is None:
            return
        name, group = self._scopes[self._chosen()]
        self.disagreements = found = self._differences.images(name, group)
        subject = f"{name}, {group.title}" if group else name or "all classes"
        self.heading.setText(f"They differ on {count(len(found), 'image')}, for {subject}")
        self.grid.relist([_caption(m) for pair in found for m in (pair.ours, pair.theirs)], keep_place=False)
        if found:
            self.grid.aspect = found[0].image.height / found[0].image.width
            self.grid.fit()
            self._images.show_content()
        else:
            self._images.advise("No difference", "Both find the same objects, with as many false positives.")

    def _describe(self, place: int) -> Thumbnail:
        assert self._evaluation is not None
        pair, outcomes = self.disagreements[place // 2], self._evaluation.outcomes
        mistakes, image = pair.theirs if place % 2 else pair.ours, pair.image
        missed = outcomes.objects[sorted(mistakes.missed)]
        classes = (self._evaluation.truth.labelled_as[outcomes.class_names[n]] for n in missed["class_id"])
        return Thumbnail(
            Picture(image.path, image.upright, _PICTURE_SIDE),
            f"{image.name}\nDouble-click to open it in the editor.",
            boxes=[Box(*box) for box in missed["box"].tolist()],
            image_width=image.width,
            proposed=mistakes.false_positives,
            pen=2,
            inks=list(map(self._workspace.class_colour, classes)),
        )

    def _edit(self, place: int) -> None:
        image = self.disagreements[place // 2].image
        self._workspace.edit_wanted.emit(image.name, Box(0, 0, image.width, image.height))


def _judgement(gain: Gain) -> str:
    if gain.is_clear:
        return f"{'A' if gain.low > 0 else 'B'} is clearly better."
    return "The difference may be chance."


def _ap_texts(boxes: int, ours: float, theirs: float, gain: Gain) -> list[str]:
    """The difference is that of the figures shown, and not of the all-point APs that `gain` has."""
    shown = replace(gain, points=round(ours, 1) - round(theirs, 1))
    return [f"{boxes:,}", f"{ours:.1f}", f"{theirs:.1f}", *_gain_texts(shown)]


def _gain_texts(gain: Gain) -> tuple[str, str]:
    interval = gain.interval if gain.has_interval else "too few images"
    return ("▲ " if gain.low > 0 else "▼ ") * gain.is_clear + str(gain), interval


def _caption(mistakes: Mistakes) -> str:
    parts = [f"{len(mistakes.missed):,} missed"] * bool(mistakes.missed)
    parts += [count(len(mistakes.false_positives), "false positive")] * bool(mistakes.false_positives)
    return ", ".join(parts) or "no mistake"


def _changes_text(changes: list[str] | None) -> str:
    if changes is None:
        return "A model file does not say what it learnt from."
    if not changes:
        return "Both learnt from the same images and boxes."
    return f"A's training data, compared with B's: {' '.join(changes)}"
