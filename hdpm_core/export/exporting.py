"""How exported files reach their place without costing the user any of theirs."""

import filecmp
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.files import patiently
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.staging import failure_text, staged
from hdpm_core.data.formats.registry import FORMATS
from hdpm_core.data.video import is_video
from hdpm_core.export.coco_ids import CocoIds
from hdpm_core.export.forms import Occupied, check_place
from hdpm_core.export.image_copies import write_dataset, write_drawn
from hdpm_core.export.ownership import Manifest, holds_labels, is_drawn, require_no_labels_in
from hdpm_core.export.results import Results
from hdpm_core.export.tables import write_coco_results, write_csv, write_devkit, write_json

# Each writes to a path that does not exist yet.
_WRITERS: dict[str, Callable[[Results, Path, Monitor], None]] = {
    **{to: partial(write_dataset, to) for to in FORMATS},
    "csv": write_csv,
    "json": write_json,
    "devkit": write_devkit,
    "images": write_drawn,
}


def export_detections(
    results: Results,
    out: Path,
    to: str,
    monitor: Monitor | None = None,
    *,
    overwrite: bool = False,
    coco_ids: CocoIds | None = None,
) -> list[str]:
    """Write the file or the folder `out`. Nothing there changes until all has been written beside it.

    `overwrite` replaces files of the same names and leaves the others, but never replaces labels or photos
    that no export wrote. `coco_ids` serves "coco-results", and is otherwise looked for around the images.
    Returns sentences on what was left out, to show to the user.
    """
    if not results.predictions:
        raise HdpmError("There is nothing to export, since no image was searched.")
    monitor, remarks = monitor or Monitor(), []
    check_export(out, to, monitor, overwrite=overwrite)
    out = Path(os.path.realpath(out))
    with (
        on_os_error(f"Cannot export to {out}", failure_text),
        staged(out if out.is_dir() else out.parent) as new,
    ):
        if to == "coco-results":
            paths = [prediction.photo.path for prediction in results.predictions]
            remarks = write_coco_results(results, new, coco_ids or CocoIds.find(paths, None, monitor))
        else:
            _WRITERS[to](results, new, monitor)
        moves = {file: out / file.relative_to(new) for file in (new, *new.rglob("*")) if file.is_file()}
        _guard(moves, results, out, to, overwrite)
        if to in FORMATS:
            Manifest(out).add(moves, out if out.exists() else new)
        for file, target in (moves if out.exists() else {new: out}).items():
            target.parent.mkdir(parents=True, exist_ok=True)
            patiently(partial(file.replace, target))
    return remarks


def check_export(out: Path, to: str, monitor: Monitor, *, overwrite: bool = False) -> None:
    """All that can be told before the search, which may be long."""
    check_place(out, to, overwrite=overwrite)
    with on_os_error(f"Cannot export to {out}", failure_text):
        if overwrite and is_video(out) and out.exists():
            raise HdpmError(f"{out} is a video, which this export never replaces. Choose another name.")
        if overwrite and out.is_file() and holds_labels(out):
            raise HdpmError(f"{out} holds labels, which an export never replaces. Choose another name.")
        if overwrite and out.is_dir() and to in FORMATS:
            require_no_labels_in(out, monitor)


def _guard(moves: Mapping[Path, Path], results: Results, out: Path, to: str, overwrite: bool) -> None:
    replaced = {file: target for file, target in moves.items() if target.exists()}
    searched = {_identity(pred.photo.path) for pred in results.predictions if pred.photo.path.exists()}
    is_ours = Manifest(out).vouches_for if to in FORMATS else is_drawn if to == "images" else None
    for file, target in replaced.items():
        if not overwrite:
            raise Occupied(f"{target} has appeared during the export.")
        if _identity(target) in searched:
            raise HdpmError(f"The export would replace the image {target} itself. Choose another place.")
        if target.is_dir():
            raise HdpmError(f"The folder {target} is in the export's way. Choose another place.")
        if is_ours is None or filecmp.cmp(file, target, shallow=False):
            continue
        if not is_ours(target):
            raise HdpmError(
                f"The export would replace {target}, which no export wrote, or which was changed since. "
                "Choose another place."
            )
        if target.name == "data.yaml" and set(out.glob("labels/*/*.txt")) - set(moves.values()):
            raise HdpmError(
                f"{out} holds labels whose numbers the new data.yaml would misname. Choose another place."
            )


def _identity(file: Path) -> tuple[int, int]:
    """Equal under links and under other spellings of the name."""
    status = file.stat()
    return status.st_dev, status.st_ino
