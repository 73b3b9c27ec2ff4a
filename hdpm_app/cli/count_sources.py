"""The work of `hdpm count`: each source's row is written and printed as soon as it is known."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from hdpm_app.cli.opening import run_header
from hdpm_app.cli.output import complain, plain, show
from hdpm_app.cli.scale import note_search, noting_searches
from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.monitor import Monitor
from hdpm_core.counting.counts import Count, count_image
from hdpm_core.counting.plan import Line, Plan, Rule, Zone, load_plan, require_in_view
from hdpm_core.counting.sources import count_frames
from hdpm_core.counting.watching import arrivals, file_id
from hdpm_core.data.camera import Camera
from hdpm_core.data.media import find_media, time_taken
from hdpm_core.export.counts import Columns, Row, Sorter, Table, cells
from hdpm_core.model.inference import Photo, detect_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.tree import node_title
from hdpm_core.model.video import detect_video
from hdpm_core.runs.run_folder import read_trees


def read_plan(path: Path | None, rules: Sequence[str], zones: Sequence[str], lines: Sequence[str]) -> Plan:
    """The file's, with what the options add."""
    plan = load_plan(path) if path else Plan()
    for text in rules:
        plan = plan.adding(Rule.parse(text))
    for region, texts in ((Zone, zones), (Line, lines)):
        for text in texts:
            try:
                numbers = [float(number) for number in text.split(",")]
            except ValueError:
                raise HdpmError(f"--{region.kind} takes numbers, as X0,Y0,X1,Y1; not {text!r}.") from None
            plan = plan.adding(region.of_voc(plan.unused_name(region.kind), numbers))
    return plan


def node_titles(model_path: Path) -> Callable[[str, str], str]:
    """A run knows the names that the user gave."""
    header = run_header(model_path)
    trees = read_trees(model_path, header, header.class_names) if header else {}
    return lambda name, node: trees[name].title(node) if name in trees else node_title(node)


@dataclass
class Counting:
    """Use it in a `with`, which closes the JSON list even if the search breaks off."""

    model: Model
    options: DetectOptions
    every: int
    columns: Columns
    table: Table | None
    sorter: Sorter | None
    as_json: bool
    monitor: Monitor
    failed: bool = False  # a file could not be counted
    broken: bool = False  # a rule
    _rows = _width = 0

    def __enter__(self) -> "Counting":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self.as_json and (self._rows or not failure):
            print("\n]" if self._rows else "[]", flush=True)

    def fail(self, error: HdpmError) -> None:
        complain(str(error))
        self.failed = True

    def files(
        self, stills: Sequence[str], videos: Sequence[str], ids: Mapping[Path, str] | None = None
    ) -> None:
        """With `ids`, a file that has changed meanwhile gets no row, since it will arrive again."""
        model, plan, monitor = self.model, self.columns.plan, self.monitor
        self._width = max((cell_len(plain(name)) for name in (*stills, *videos)), default=0)
        photos = [Photo(Path(name)) for name in stills]
        task = "Counting" if stills[1:] and ids is None else None  # a watch has no end to count down to
        predictions = detect_images(model, photos, self.options, monitor, task)

        def next_image(name: str) -> Count:
            if isinstance(prediction := next(predictions), Exception):
                raise prediction
            note_search(name, prediction.detections)
            require_in_view(plan.zones, name, prediction.size)
            return count_image(prediction.detections.above(model.thresholds), prediction.size, plan)

        def video(name: str) -> Count:
            with closing(
                detect_video(model, name, every=self.every, monitor=monitor, **vars(self.options))
            ) as frames:
                (count,) = count_frames(noting_searches(name, frames), plan, model.thresholds)
            return count

        if stills or videos:
            model.prepare(monitor)  # whose failure is no one file's
        for names, counter in ((stills, next_image), (videos, video)):
            for name in names:
                try:
                    count, file = counter(name), Path(name)
                    if ids is not None and not _is_unchanged(file, ids[file]):
                        continue
                    if self.sorter is not None:
                        self.sorter.copy(file, count)  # before the row, which says that the file is done
                except HdpmError as error:
                    self.fail(error)
                else:
                    self._add(self.columns.row(name, count, time_taken(file), ids and ids[file]), count)

    def watch(self, folders: Sequence[Path]) -> None:
        assert self.table is not None
        with suppress(Stopped):
            for ids in arrivals(folders, self.table.file_ids(), self.monitor):
                stills, videos = find_media(ids, self.monitor)
                self.files(list(map(str, stills)), list(map(str, videos)), ids)

    def stream(self, source: Camera, interval: float) -> None:
        model, self._width = self.model, cell_len(plain(source.name))
        with closing(detect_video(model, source, monitor=self.monitor, **vars(self.options))) as frames:
            noted = noting_searches(source.name, frames)
            for count in count_frames(noted, self.columns.plan, model.thresholds, interval):
                now = datetime.now().astimezone().isoformat(timespec="seconds")
                self._add(self.columns.row(source.name, count, now), count)

    def _add(self, row: Row, count: Count) -> None:
        if self.table is not None:
            self.table.add(row)
        if self.as_json:
            print("," if self._rows else "[", f" {json.dumps(row)}", sep="\n", end="", flush=True)
        else:
            details: Row = {key: row[key] for key in ("sub_categories", "zones", "lines") if key in row}
            notes = [f"{heading}: {value}" for heading, value in cells(details) if value]
            notes += [f"breaks {rule}" for rule in row.get("broken", ())]
            source = set_cell_size(plain(row["source"]), self._width)
            show(
                "  ".join(
                    filter(None, [source, row["time"], row.get("verdict"), str(count), "; ".join(notes)])
                )
            )
        self._rows, self.broken = self._rows + 1, self.broken or bool(row.get("broken"))


def _is_unchanged(file: Path, key: str) -> bool:
    """One that has gone was counted all the same."""
    with suppress(OSError):
        return file_id(file) == key
    return True
