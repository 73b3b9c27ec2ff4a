"""A run in words, as the window's table and `hdpm runs` both give it."""

from hdpm_core.base.wording import count
from hdpm_core.evaluation.run_figures import RunFigures, speed_text
from hdpm_core.model.settings import Settings
from hdpm_core.runs.project_runs import RunEntry

HEADINGS = ("Name", "Note", "Date", "Detector", "Classes", "Images", "mAP50", "mAP50:95", "Speed", "Size")
FIRST_FIGURE = HEADINGS.index("Classes")
SPEED_TIP = "The time to search one of this dataset's images, on one core of this computer."
_FEATURES = {"dinov2": "Accurate", "mobilenet": "Fast", "hog": "HOG"}
_UNKNOWN = "–"


def cells(run: RunEntry, figures: RunFigures) -> list[str]:
    """One for each of `HEADINGS`. An mAP in brackets is on the test split as that once was."""
    form = ("{:.1f}" if figures.is_current else "({:.1f})") + "*" * bool(figures.trained_on_test)
    aps = list(map(form.format, figures.aps or ()))
    size = run.model_bytes()
    return [
        run.name,
        run.note,
        f"{run.date:%Y-%m-%d %H:%M}",
        detector_text(run.header.settings) + ", unfinished" * (not run.finished) if run.header else "Damaged",
        f"{len(run.header.class_names) - len(run.header.skipped):,}" if run.header else _UNKNOWN,
        _UNKNOWN if figures.images is None else f"{figures.images:,}",
        *(aps or [_UNKNOWN] * 2),
        _UNKNOWN if figures.milliseconds is None else speed_text(figures.milliseconds),
        _UNKNOWN if size is None else f"{max(size / 1e6, 0.1):,.1f} MB",
    ]


def leak_remark(run: RunEntry, figures: RunFigures) -> str:
    """The footnote to an mAP with an asterisk."""
    images = count(figures.trained_on_test, "test image")
    return f"* {run.name} trained on {images}, so its mAP is too high." * bool(figures.trained_on_test)


def accuracy_and_speed(figures: RunFigures) -> str:
    """As far as they are known."""
    is_fair = figures.is_current and not figures.trained_on_test
    parts = [f"Test mAP50 {figures.aps[0]:.1f}"] if figures.aps and is_fair else []
    parts += [f"{speed_text(figures.milliseconds)} an image"] if figures.milliseconds is not None else []
    return ", ".join(parts)


def detector_text(settings: Settings) -> str:
    return f"{_FEATURES[settings.features]}, {settings.preset}"
