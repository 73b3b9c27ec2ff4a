"""hdpm train"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hdpm_app.cli.output import show
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.workers import set_thread_count
from hdpm_core.model.settings import CHOICES, PRESETS, Settings

if TYPE_CHECKING:
    from hdpm_core.data.dataset import Dataset

_FEATURES_HELP = (
    "dinov2 (the default) is the most accurate, and downloads 135 MB once. mobilenet detects several times "
    "as fast, and downloads 15 MB. hog needs no download, and is far less accurate."
)


def train(
    words: Annotated[list[str], typer.Argument(metavar="DATASET", help="A folder of labelled images.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="A folder for the run, if not the dataset's project."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME...", help="One or more classes; by default, all."),
    ] = None,
    all_classes: Annotated[
        bool, typer.Option("--all-classes", help="Every class that has enough boxes, as by default.")
    ] = False,
    preset: Annotated[
        str | None, typer.Option(metavar="P", help=f"One of {', '.join(PRESETS)}; by default, standard.")
    ] = None,
    features: Annotated[str | None, typer.Option(metavar="NAME", help=_FEATURES_HELP)] = None,
    max_depth: Annotated[
        int | None, typer.Option(metavar="N", help="Levels of the tree; 1 is one DPM.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same model.")] = None,
    ablation: Annotated[
        bool | None, typer.Option("--ablation/--no-ablation", help="Leave out outliers, as by default.")
    ] = None,
    mirroring: Annotated[
        bool | None,
        typer.Option("--mirroring/--no-mirroring", help="Also learn from mirrored images; not for text."),
    ] = None,
    unlabelled: Annotated[
        bool | None,
        typer.Option("--unlabelled/--no-unlabelled", help="While few images have boxes, also use the rest."),
    ] = None,
    threads: Annotated[int | None, typer.Option(metavar="N", help="All cores unless given.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that is in RUN.")] = False,
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="An earlier run to start from after corrections, which is quicker."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")
    ] = None,
) -> None:
    """Grow a hierarchy for each class. The same command resumes an unfinished run."""
    from hdpm_app.cli.opening import open_dataset_for, run_header
    from hdpm_core.data.project import Project
    from hdpm_core.runs.project_runs import new_run_folder, open_project

    folder, more_classes = _folder_and_classes(words)
    if all_classes and (classes or more_classes):
        raise HdpmError("Give either --class or --all-classes, with one DATASET.")
    if more_classes and not classes:
        raise HdpmError(f"Give one DATASET, and put --class before a class such as {more_classes[0]!r}.")
    if overwrite and out is None:
        raise HdpmError("--overwrite needs --out. Without that, every run gets a folder of its own.")
    choices: dict[str, Any] = {}
    if start_from and (earlier := run_header(start_from)) and features in (None, earlier.settings.features):
        choices = earlier.settings.choices
    if out and not overwrite and (begun := run_header(out)):  # whichever features were the default then
        choices["features"] = begun.settings.features
    given = zip(CHOICES, (preset, features, max_depth, seed, ablation, mirroring, unlabelled), strict=True)
    choices |= {name: value for name, value in given if value is not None}
    settings: Settings = Settings(**choices)
    if threads is not None:
        set_thread_count(threads)

    with monitored() as monitor:
        if out is None:
            editor, moved = open_project(folder, monitor)
            start_from = start_from and moved.get(start_from.resolve(), start_from)
        if out is None and start_from is None:
            dataset = editor.dataset
        else:
            dataset = open_dataset_for(folder, [None if overwrite else out, start_from], monitor)
    problems = f"Problems in {folder}: {len(dataset.problems)}. 'hdpm inspect' lists them."
    remarks = [problems] * bool(dataset.problems) + dataset.split_remarks()
    if out is None and (remark := Project(dataset.root).remark):
        remarks.append(remark)

    from hdpm_app.cli.training_output import train_and_show

    names = [*classes, *more_classes] if classes else None
    place = out or _unfinished_run(dataset, names, settings, start_from) or new_run_folder(dataset)
    try:
        train_and_show(
            dataset,
            names,
            place,
            settings,
            overwrite=overwrite,
            remarks=remarks,
            start_from=start_from,
            scheduler=scheduler,
        )
    finally:
        if out is None:
            with suppress(OSError):
                place.rmdir()  # succeeds only if nothing was written
    show(f"The run is in {place}")


def _unfinished_run(
    dataset: "Dataset", names: list[str] | None, settings: Settings, start_from: Path | None
) -> Path | None:
    """The one that the same command began in the project, on the same data."""
    from hdpm_core.review.comparison import is_older_than_edits
    from hdpm_core.runs.project_runs import list_runs

    wanted = tuple(dict.fromkeys(map(dataset.resolve_class, names or sorted(dataset.class_counts()))))
    for run in list_runs(dataset):
        if (header := run.header) and not (run.finished or run.is_users_own or header.settings.retired):
            begun = header.class_names, header.settings, header.parent
            asked = wanted, header.settings_for(settings), start_from and start_from.resolve()
            if begun == asked and not is_older_than_edits(run.folder, dataset):
                return run.folder
    return None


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
