"""hdpm train"""

from pathlib import Path
from typing import Annotated

import typer

from hdpm_app.cli.output import note, show
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.settings import PRESETS, Settings
from hdpm_core.base.workers import set_thread_count


def train(
    words: Annotated[list[str], typer.Argument(metavar="DATASET", help="A VOC, COCO or YOLO folder.")],
    classes: Annotated[list[str], typer.Option("--class", metavar="NAME...", help="One or more classes.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder. An unfinished run is resumed.")],
    preset: Annotated[str, typer.Option(metavar="P", help=f"One of {', '.join(PRESETS)}.")] = "standard",
    features: Annotated[str | None, typer.Option(metavar="NAME", help="The feature extractor.")] = None,
    max_depth: Annotated[
        int | None, typer.Option(metavar="N", help="Levels of the tree; 1 is one DPM.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same model.")] = None,
    threads: Annotated[int | None, typer.Option(metavar="N", help="All cores unless given.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that is in RUN.")] = False,
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="An earlier run to start from after corrections, which is quicker."),
    ] = None,
) -> None:
    """Grow a hierarchy for each class."""
    from hdpm_core.data.opening import open_dataset

    given = {"features": features, "max_depth": max_depth, "seed": seed}
    settings = Settings.from_preset(
        preset, **{name: value for name, value in given.items() if value is not None}
    )
    if threads is not None:
        set_thread_count(threads)

    folder, more_classes = _folder_and_classes(words)
    with monitored() as monitor:
        dataset = open_dataset(folder, monitor)
    class_names = list(dict.fromkeys(map(dataset.resolve_class, [*classes, *more_classes])))
    if dataset.problems:
        note(f"Problems in {folder}: {len(dataset.problems)}. 'hdpm inspect' lists them.")

    from hdpm_app.cli.growth import train_and_show

    train_and_show(dataset, class_names, out, settings, overwrite=overwrite, start_from=start_from)
    show(f"The run is in {out}")


def _folder_and_classes(words: list[str]) -> tuple[Path, list[str]]:
    """An option takes one value, so the B of `--class A B` arrives among the arguments, beside DATASET."""
    folders = [index for index, word in enumerate(words) if Path(word).is_dir()]
    if len(folders) > 1:
        raise HdpmError(
            f"Both {words[folders[0]]} and {words[folders[1]]} are folders, so either could be the dataset. "
            "Give each class its own --class."
        )
    index = folders[0] if folders else 0
    return Path(words[index]), words[:index] + words[index + 1 :]
