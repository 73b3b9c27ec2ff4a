"""The feature cache's place, size and limit."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDoubleSpinBox, QFormLayout, QWidget

from hdpm_app.state.jobs import Jobs
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, button, column, label, row
from hdpm_core.backbones.cache_space import GIGABYTE, CacheSpace, cache_space, clear_cache, set_cache_limit

_PURPOSE = (
    "Training keeps each image's features on disk, so that the next run starts sooner. Clearing them "
    "loses no run and no edit. A new limit holds from the next training on."
)


class CacheDialog(QDialog):
    def __init__(self, parent: QWidget, jobs: Jobs) -> None:
        super().__init__(parent)
        self.setWindowTitle("Feature cache")
        self._jobs = jobs
        self._stored_limit: float | None = None  # as the spin box shows it
        self.place, self.used = ElidedLabel(), label("…")
        self.limit = QDoubleSpinBox(suffix=" GB", decimals=1, maximum=1e6)
        self.limit.setAccessibleName("Limit of the cache")
        self.limit.setToolTip("The most room on disk that cached features may take")
        self.limit.setEnabled(False)
        self.clear = button("Clear now", "trash-can-outline", "Empty the cache", self._clear)
        self.keep = button("OK", "check", "Keep this limit", self.accept, primary=True)
        cancel = button("Cancel", "close", "Leave the limit as it was", self.reject)
        form = QFormLayout()
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form.addRow("Folder", self.place)
        form.addRow("Size", self.used)
        form.addRow("Limit", row(self.limit, STRETCH))
        buttons = row(self.clear, STRETCH, cancel, self.keep)
        self.setLayout(column(label(_PURPOSE, "muted", wrap=True), form, buttons, spacing=14, margin=18))
        self.keep.setDefault(True)
        self.setMinimumWidth(520)
        self.accepted.connect(self._keep_limit)

    def ask(self) -> None:
        self._stored_limit = None
        self.limit.setEnabled(False)
        self._measure_after(lambda: None)
        self.open()

    def _clear(self) -> None:
        self._measure_after(clear_cache)

    def _keep_limit(self) -> None:
        if self._stored_limit not in (None, gigabytes := self.limit.value()):
            self._jobs.start(lambda _: set_cache_limit(gigabytes))

    def _measure_after(self, step: Callable[[], None]) -> None:
        def work(_: object) -> CacheSpace:
            step()
            return cache_space()

        self.clear.setEnabled(False)
        self._jobs.start(work, self._show, on_end=lambda: self.clear.setEnabled(True))

    def _show(self, space: CacheSpace) -> None:
        self.place.setText(str(space.folder))
        self.used.setText(f"{space.used / GIGABYTE:.2f} GB")
        if self._stored_limit is None:
            self.limit.setValue(space.limit / GIGABYTE)
            self._stored_limit = self.limit.value()
            self.limit.setEnabled(True)
            self.limit.setFocus(Qt.FocusReason.TabFocusReason)
