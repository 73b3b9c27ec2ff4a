"""Training as the terminal shows it, for both `train` and `demo`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from hdpm_app.cli.output import INTERRUPTED, note, show
from hdpm_app.cli.progress import monitored
from hdpm_app.cli.tree import show_tree, validation_ap
from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Event, Notice, Progress
from hdpm_core.data.dataset import Dataset
from hdpm_core.model.events import NodeDone, RunProgress, TreeEvent
from hdpm_core.model.fitting import NEGATIVES_ADVICE, lacks_negatives
from hdpm_core.model.settings import Settings
from hdpm_core.runs.checkpoints import OtherRun
from hdpm_core.runs.run_folder import Run
from hdpm_core.runs.training import train

_STEPS = 1000


def train_and_show(
    dataset: Dataset,
    class_names: Sequence[str] | None,
    out: Path,
    settings: Settings,
    *,
    overwrite: bool,
    remarks: Sequence[str] = (),
    **options: Any,
) -> Run:
    """`options` are those of `train`. The `remarks` wait until it begins, so that a refusal is one line."""
    waiting = [Notice(remark) for remark in remarks]

    def translate(event: Event) -> list[Event]:
        shown = _by_stage(event) if settings.detector.joint else _by_class(event)
        if isinstance(event, Notice | TreeEvent):
            shown = [*waiting, *shown]
            waiting.clear()
        return shown

    try:
        with monitored(translate) as monitor:
            run = train(dataset, class_names, out, settings, monitor, overwrite=overwrite, **options)
    except Stopped:
        again = "the same command, without --overwrite," if overwrite else "the same command"
        note(f"Stopped. {settings.for_new_run().detector.kept_on_stopping} Run {again} to resume.")
        raise typer.Exit(INTERRUPTED) from None
    except OtherRun as error:  # the core's words suit the window too, so they name no option
        raise HdpmError(f"{str(error).removesuffix('.')} with --overwrite.") from error
    for tree in run.trees.values():
        show_tree(tree)
    for name, reason in run.header.skipped.items():
        show(f"Left out {name}. {reason}")
    if lacks_negatives(dataset.training_images(), list(run.trees)):
        note(NEGATIVES_ADVICE)
    return run


def _by_stage(event: Event) -> list[Event]:
    return [
        Progress("Training", int(event.done * _STEPS), _STEPS) if isinstance(event, RunProgress) else event
    ]


def _by_class(event: Event) -> list[Event]:
    if not isinstance(event, TreeEvent):
        return [event]
    tree = event.tree
    shown: list[Event] = [Progress(f"Training {tree.class_name}", int(event.done * _STEPS), _STEPS)]
    if isinstance(event, NodeDone):
        node = tree.nodes[event.node_id]
        title = f"{tree.class_name}, {tree.title(node.id)}"
        shown.append(Notice(f"{title}: {len(node.members)} boxes, validation AP {validation_ap(tree, node)}"))
    return shown
