"""How exported files reach their place without costing the user any of theirs."""

import os
import shutil
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.export.datasets import write_dataset
from hdpm_core.export.drawn import write_drawn
from hdpm_core.export.findings import Results
from hdpm_core.export.forms import Occupied, check_place
from hdpm_core.export.tables import write_csv, write_devkit, write_json

# Each writes to a path that does not exist yet.
_WRITERS: dict[str, Callable[[Results, Path, Monitor], None]] = {
    "voc": partial(write_dataset, "voc"),
    "coco": partial(write_dataset, "coco"),
    "yolo": partial(write_dataset, "yolo"),
    "csv": write_csv,
    "json": write_json,
    "devkit": write_devkit,
    "images": write_drawn,
}


def export_detections(
    results: Results, out: Path, to: str, monitor: Monitor | None = None, *, overwrite: bool = False
) -> None:
    """Write the file or the folder `out`. Nothing there changes until all has been written beside it.

    `overwrite` replaces files of the same names and leaves the others. It never replaces an image that was
    searched.
    """
    if not results.findings:
        raise HdpmError("There is nothing to export, since no image was searched.")
    check_place(out, to, overwrite=overwrite)
    out = Path(os.path.realpath(out))
    staging = (out if out.is_dir() else out.parent) / f".{uuid.uuid4().hex}.tmp"
    try:
        staging.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[to](results, staging, monitor or Monitor())
        files = [file for file in (staging, *staging.rglob("*")) if file.is_file()]
        moves = {file: out / file.relative_to(staging) for file in files}
        _guard([target for target in moves.values() if target.exists()], results, overwrite)
        for file, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    except OSError as error:
        where = f" ({error.filename})" if error.filename and staging.name not in str(error.filename) else ""
        raise HdpmError(f"Cannot export to {out}: {error.strerror or error}{where}.") from error
    finally:
        if os.path.isfile(staging):  # noqa: PTH113 (unlike Path.is_file, it never raises)
            staging.unlink()
        shutil.rmtree(staging, ignore_errors=True)


def _guard(replaced: list[Path], results: Results, overwrite: bool) -> None:
    if replaced and not overwrite:
        raise Occupied(f"{replaced[0]} has appeared during the export.")
    searched = {_identity(each.photo.path) for each in results.findings if each.photo.path.exists()}
    for file in replaced:
        if _identity(file) in searched:
            raise HdpmError(f"The export would replace the image {file} itself. Choose another place.")
        if file.is_dir():
            raise HdpmError(f"The folder {file} is in the export's way. Choose another place.")


def _identity(file: Path) -> tuple[int, int]:
    """Equal under links and under other spellings of the name."""
    status = file.stat()
    return status.st_dev, status.st_ino
