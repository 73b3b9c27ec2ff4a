"""Beside the picture: its counts and the plan, and tabs that suit a photo or a video."""

from PySide6.QtWidgets import QTabWidget, QWidget

from hdpm_app.state.counting import Source
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.detect.class_counts import ClassCounts
from hdpm_app.views.detect.events import EventList
from hdpm_app.views.detect.plan_panel import PlanPanel
from hdpm_app.views.detect.similar_examples import SimilarExamplesPanel
from hdpm_app.widgets.controls import action, column, holder, label, panel, row, tool
from hdpm_app.widgets.status import Activity
from hdpm_core.base.wording import count
from hdpm_core.data.camera import Camera


class SidePanel(QWidget):
    def __init__(self, workspace: Workspace, corrections: QWidget, timeline: QWidget) -> None:
        super().__init__()
        self._detecting, self._counting = workspace.detecting, workspace.counting
        self._corrections, self._timeline, playback = corrections, timeline, workspace.detecting.playback
        self.scanning, self.exporting = Activity(playback.scan), Activity(self._detecting.exporting)
        self.resume = tool(
            action(self, "Go on", playback.resume_scan, glyph="play", tip="Search the remaining frames"),
            text=True,
        )
        self.total = label(role="heading", wrap=True)
        self.counts, self.plan = ClassCounts(workspace.class_colour), PlanPanel(workspace)
        self.similar, self.events = SimilarExamplesPanel(workspace), EventList(workspace)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setAccessibleName("What to show beside the picture")
        self.tabs.tabBar().setProperty("role", "flat")
        self.tabs.tabBar().setDrawBase(False)
        counts = column(self.total, self.counts, corrections, self.plan, spacing=4, grow=self.counts)
        pages = {
            "Counts": holder(counts),
            "Similar": self.similar,
            "Events": self.events,
            "Timeline": timeline,
        }
        for text, page in pages.items():
            self.tabs.addTab(page, text)
        self.setLayout(
            row(panel(self.scanning, self.resume, self.exporting, self.tabs, grow=self.tabs, margin=8))
        )

    def offer_tabs(self, *, moving: bool, calibrated: bool) -> None:
        self._corrections.setVisible(not moving)
        offers = (self.similar, calibrated and not moving), (self.events, moving), (self._timeline, moving)
        for page, wanted in offers:
            if self.tabs.currentWidget() is page and not wanted:
                self.tabs.setCurrentIndex(0)
            if self.tabs.isTabVisible(place := self.tabs.indexOf(page)) != wanted:
                self.tabs.setTabVisible(place, wanted)

    def show_counts(self, chosen: Source | None) -> None:
        """It is called for every frame, so each part passes over what has not changed."""
        playback, counting, plan = self._detecting.playback, self._counting, self._counting.plan
        moving = playback.source is not None
        here = playback.count if moving or chosen is None else counting.counts.get(chosen)
        totals = {name: counting.totals[name] for name in self._detecting.thresholds}
        live = isinstance(playback.source, Camera)
        alone = live or len(counting.sources) < 2
        self.counts.show_counts(
            here.counts if here else {}, totals, "Video" if moving else "Image", alone=alone
        )
        self.plan.show_count(here, moving=moving)
        self.events.show_events((here and here.events) or ())
        what = " crossed" if moving and plan.lines else " in the zones" * bool(plan.zones)
        so_far = " so far" * (live or chosen not in counting.counts)
        self.total.setText(f"{count(here.total, 'object')}{what}{so_far}" if here else "Not counted yet")
        busy = playback.scanned or playback.scan.running or self._detecting.exporting.running
        self.resume.setVisible(bool(playback.files) and not busy)
