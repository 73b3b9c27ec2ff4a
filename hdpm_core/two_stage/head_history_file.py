"""What a run keeps so that training again can go on from its box heads."""

from pathlib import Path

from hdpm_core.base.archive import check_format, explaining, read_archive, write_archive
from hdpm_core.two_stage.files import head_arrays, head_from_arrays
from hdpm_core.two_stage.networks.warm_start import HeadHistory

HEAD_HISTORY_FILE = "head-history.zip"
_FORMAT, _VERSION = "HDPM head history", 1


def write_head_history(folder: Path, history: HeadHistory) -> None:
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "studied": history.studied,
        "labels": history.labels,
        "folds": history.folds,
        "stale": history.stale,
        "densities": [head.density for head in history.fold_heads],
    }
    arrays = (head_arrays(head, f"{number}/") for number, head in enumerate(history.fold_heads))
    write_archive(
        folder / HEAD_HISTORY_FILE, header, {name: array for own in arrays for name, array in own.items()}
    )


def read_head_history(folder: Path, class_count: int) -> HeadHistory:
    path = folder / HEAD_HISTORY_FILE
    with explaining(path, "run file"):
        header, arrays = read_archive(path)
        check_format(path, header, _FORMAT, _VERSION)
        heads = (
            head_from_arrays(arrays, class_count, float(density), f"{number}/")
            for number, density in enumerate(header["densities"])
        )
        folds = {digest: int(fold) for digest, fold in header["folds"].items()}
        return HeadHistory(
            int(header["studied"]), dict(header["labels"]), folds, tuple(heads), float(header["stale"])
        )
