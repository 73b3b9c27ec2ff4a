"""hdpm runs"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hdpm_app.cli.output import JsonFlag, note, show, show_json, show_table
from hdpm_app.cli.progress import monitored
from hdpm_core.base.errors import HdpmError

if TYPE_CHECKING:
    from hdpm_core.evaluation.run_figures import RunFigures
    from hdpm_core.runs.project_runs import RunEntry


def runs(
    folder: Annotated[Path, typer.Argument(metavar="DATASET", help="The dataset's folder.")],
    as_json: JsonFlag = False,
) -> None:
    """List a dataset's runs, newest first, with their test mAP and their speed on this computer."""
    from hdpm_app.state.run_table import FIRST_FIGURE, HEADINGS, cells, leak_remark
    from hdpm_core.data.project import Project
    from hdpm_core.evaluation.run_figures import RunFigures, can_measure, digest_of_test_split, measure_run
    from hdpm_core.runs.project_runs import list_runs, open_project, run_in_use

    with monitored() as monitor:
        dataset = open_project(folder, monitor)[0].dataset
        entries, figures, remarks = list_runs(dataset), [], []
        for run in entries:
            try:
                figures.append(measure_run(run, dataset, monitor))
            except HdpmError as error:
                figures.append(RunFigures.stored(run, dataset, digest_of_test_split(dataset)))
                remarks.append(f"{run.name} is not measured. {error}")
            if run.finished and not (figures[-1].is_complete or can_measure(run)):
                remarks.append(
                    f"{run.name} is not measured here until 'hdpm weights' has fetched its networks."
                )
    project = Project(dataset.root)
    remarks += map(leak_remark, entries, figures)
    for remark in filter(None, (project.remark, *(run.problem for run in entries), *remarks)):
        note(remark)
    in_use, rows = (
        run_in_use(entries, project.settings().run_in_use),
        list(zip(entries, figures, strict=True)),
    )
    if as_json:
        show_json([_fields(run, its) | {"in_use": run is in_use} for run, its in rows])
    elif rows:
        lines = ([">" * (run is in_use), *cells(run, its), str(run.folder)] for run, its in rows)
        show_table(["", *HEADINGS, "Folder"], lines, numbers=range(1 + FIRST_FIGURE, 1 + len(HEADINGS)))
    else:
        show(f"{dataset.root} has no runs. 'hdpm train' without --out makes one.")


def _fields(run: "RunEntry", figures: "RunFigures") -> dict[str, object]:
    header, (map50, map50_95) = run.header, figures.aps or (None, None)
    return {
        "path": str(run.folder),
        "name": run.name,
        "note": run.note,
        "date": run.date.isoformat(timespec="minutes"),
        "features": header and header.settings.features,
        "preset": header and header.settings.preset,
        "classes": header and header.class_names,
        "finished": run.finished,
        "images": figures.images,
        "map50": map50,
        "map": map50_95,
        "map_is_current": figures.is_current,
        "trained_on_test": figures.trained_on_test,
        "milliseconds": figures.milliseconds,
        "bytes": run.model_bytes(),
    }
