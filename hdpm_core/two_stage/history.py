"""What a run keeps so that training again can go on from its box heads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hdpm_core.base.archive import Arrays, check_format, explaining, read_archive, write_archive
from hdpm_core.model.fitting import History
from hdpm_core.two_stage.files import head_arrays, head_from_arrays
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.recipe import HISTORY_FILE

_FORMAT, _VERSION = "HDPM head history", 1


@dataclass(frozen=True, eq=False)
class HeadHistory(History):
    """Images go by their `content_digest`."""

    pca_images: int  # on how many the projections were fitted
    labels: Mapping[str, str]  # a digest of each image's, to tell how many have changed
    folds: Mapping[str, int]  # each image must stay in its own, or a fold's head would have seen it
    fold_heads: tuple[BoxHead, ...]  # none if nothing was held out
    stale: float  # the share of the images that have changed since those learnt

    def write(self, run: Path) -> None:
        header = {
            "format": _FORMAT,
            "version": _VERSION,
            "studied": self.pca_images,
            "labels": self.labels,
            "folds": self.folds,
            "stale": self.stale,
            "densities": [head.density for head in self.fold_heads],
        }
        arrays: Arrays = {}
        for number, head in enumerate(self.fold_heads):
            arrays |= head_arrays(head, f"{number}/")
        write_archive(run / HISTORY_FILE, header, arrays)

    @staticmethod
    def read(run: Path, model: TwoStageModel) -> "HeadHistory":
        with explaining(path := run / HISTORY_FILE, "run file"):
            header, arrays = read_archive(path)
            check_format(path, header, _FORMAT, _VERSION)
            heads = (
                head_from_arrays(arrays, model.architecture, len(model.classes), float(density), f"{number}/")
                for number, density in enumerate(header["densities"])
            )
            folds = {digest: int(fold) for digest, fold in header["folds"].items()}
            return HeadHistory(
                int(header["studied"]), dict(header["labels"]), folds, tuple(heads), float(header["stale"])
            )
