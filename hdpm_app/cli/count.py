"""hdpm count"""

import os
import signal
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from hdpm_app.cli.model_argument import ModelArgument
from hdpm_app.cli.output import BROKEN_RULE, MISTAKE, JsonFlag
from hdpm_app.cli.progress import monitored
from hdpm_app.cli.scale import ScaleOption, ZoomOption
from hdpm_core.base.errors import HdpmError, require

_INTERVAL = 10.0  # seconds


def count(
    model_path: ModelArgument,
    places: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE...", help="Images, videos and folders, or one rtsp:// address."),
    ] = None,
    plan_path: Annotated[
        Path | None,
        typer.Option("--plan", metavar="FILE", help="Rules, zones, lines and thresholds that were saved."),
    ] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'CLASS = N'", help="What passes. Also !=, <, <=, > and >=, and the class 'any'."
        ),
    ] = None,
    zone: Annotated[
        list[str] | None,
        typer.Option(metavar="X0,Y0,X1,Y1...", help="Count only in this box, or polygon of more points."),
    ] = None,
    line: Annotated[
        list[str] | None,
        typer.Option(metavar="X0,Y0,X1,Y1", help="In a video, count the objects that cross this line."),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="S", help="A threshold for all classes, in place of the model's.")
    ] = None,
    zoom: ZoomOption = 1.0,
    scale: ScaleOption = "auto",
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Search one frame in N of a video.")] = 1,
    by_node: Annotated[bool, typer.Option("--sub-categories", help="Also count by sub-category.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rows to this .csv or .jsonl file.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let --out replace an earlier table.")
    ] = False,
    copy_to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Copy the files into folders inside this one.")
    ] = None,
    by: Annotated[
        Literal["class", "verdict"] | None,
        typer.Option(help="How to name those folders. By verdict if there is a rule."),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Go on counting the files that arrive, and add them to --out.")
    ] = False,
    camera: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=99, help="Count with this camera, from 0.")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="S", min=0.1, help=f"Seconds between a stream's rows: {_INTERVAL:g} unless given."
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(metavar="S", min=0, max=1e6, help="How long to watch. Until Ctrl+C unless given."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Count the objects in images, videos or a stream, and check rules on the counts."""
    from hdpm_app.cli.count_sources import Counting, node_titles, read_plan
    from hdpm_app.cli.detect_sources import find, live_source
    from hdpm_app.cli.opening import open_model, run_header
    from hdpm_core.counting.counts import sub_categories
    from hdpm_core.export.counts import Columns, Sorter, appended_table, new_table
    from hdpm_core.export.forms import Occupied, check_place
    from hdpm_core.model.model import DetectOptions

    places = list(dict.fromkeys(places or ()))
    live = live_source(places, camera)
    endless = watch or live is not None
    require(seconds is None or endless, "--seconds goes only with --watch, a stream or a camera.")
    require(interval is None or live, "--interval goes only with a stream or a camera.")
    require(not (live and (watch or copy_to or every > 1)), "--watch, --copy-to and --every need files.")
    require(out or not watch, "--watch needs --out, from which it knows the files that it has counted.")
    require(not (overwrite and endless), "Rows are added to --out here, so --overwrite does not apply.")
    require(copy_to or not by, "--by goes only with --copy-to.")
    for place in places if watch else ():
        require(Path(place).is_dir(), f"--watch takes folders, and {place} is none.")
    plan = read_plan(plan_path, rule or (), zone or (), line or ())
    stills, videos, failures = find(() if endless else places)
    require(not (line and stills and not videos), "--line counts in videos, and these are all images.")
    if copy_to is not None:
        run = run_header(model_path)
        for source in filter(None, [*places, run.dataset_path if run else None]):
            require(
                not Path(os.path.realpath(copy_to)).is_relative_to(os.path.realpath(source)),
                f"{copy_to} is inside {source}, which would then hold the copies. Choose another --copy-to.",
            )
        try:
            check_place(copy_to, "images", overwrite=watch)
        except Occupied as error:  # copies from an earlier run would pass for this one's
            raise HdpmError(f"{error} Choose a new or empty --copy-to.") from None

    model = open_model(model_path)
    plan.check_classes(model.class_names)
    chosen = plan.thresholds if min_score is None else dict.fromkeys(model.class_names, min_score)
    model = model.with_thresholds({**model.chosen_thresholds, **chosen})
    nodes = sub_categories(model, node_titles(model_path)) if by_node else {}
    columns = Columns(model.class_names, plan, nodes, "file_id" if watch else None)
    by_verdict = by == "verdict" if by else bool(plan.rules)
    sorter = Sorter(copy_to, model.class_names, plan, by_verdict=by_verdict) if copy_to else None

    with ExitStack() as stack:
        opened = out and (
            appended_table(out, columns) if endless else new_table(out, columns, overwrite=overwrite)
        )
        try:
            table = stack.enter_context(opened) if opened else None
        except Occupied as error:
            raise HdpmError(f"{error} Choose another place, or add --overwrite.") from None
        monitor = stack.enter_context(monitored(printing=True))
        options = DetectOptions(model.lowest_score, zoom, scale=scale)
        counting = stack.enter_context(
            Counting(model, options, every, columns, table, sorter, as_json, monitor)
        )
        if endless:  # a service manager ends it with SIGTERM
            stack.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: monitor.stop.set())
            )
        if seconds is not None:
            (timer := threading.Timer(seconds, monitor.stop.set)).start()
            stack.callback(timer.cancel)
        if live is not None:
            counting.stream(live, interval or _INTERVAL)
        elif watch:
            counting.watch([Path(place) for place in places])
        else:
            for failure in failures:
                counting.fail(failure)
            counting.files(stills, videos)
    if counting.failed or counting.broken:
        raise typer.Exit(MISTAKE if counting.failed else BROKEN_RULE)
