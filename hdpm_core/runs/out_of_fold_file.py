"""A run's detections in its training images, each by a model that did not see the image."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hdpm_core.base.archive import check_format, explaining, read_archive, write_archive
from hdpm_core.ops.detections import Detections

OUT_OF_FOLD_FILE = "out-of-fold.zip"
_FORMAT, _VERSION = "HDPM out-of-fold detections", 1


def write_out_of_fold(folder: Path, by_name: Mapping[str, Detections], digests: Mapping[str, str]) -> None:
    """They are kept by each image's digest, so they follow a renamed file and never go to a replaced one."""
    by_digest = {digests[name]: found for name, found in by_name.items()}
    merged = Detections.merge(list(by_digest.values()))
    nodes, node_numbers = np.unique(merged.node.astype(str), return_inverse=True)
    header = {"format": _FORMAT, "version": _VERSION, "classes": merged.class_names, "nodes": nodes.tolist()}
    arrays = {
        "digests": np.array(list(by_digest), bytes),
        "counts": np.array([len(found) for found in by_digest.values()], np.int32),
        "xyxy": merged.xyxy.astype(np.float32),
        "confidence": merged.confidence,
        "class_id": merged.class_id.astype(np.int32),
        "node": node_numbers.astype(np.int32),
    }
    write_archive(folder / OUT_OF_FOLD_FILE, header, arrays)


def read_out_of_fold(folder: Path) -> dict[str, Detections]:
    """By each image's `content_digest`, without their parts."""
    path = folder / OUT_OF_FOLD_FILE
    with explaining(path, "run file"):
        header, arrays = read_archive(path)
        check_format(path, header, _FORMAT, _VERSION)
        names, nodes = tuple(map(str, header["classes"])), np.array(list(map(str, header["nodes"])), object)
        merged = Detections.of(
            arrays["xyxy"], arrays["confidence"], arrays["class_id"], nodes[arrays["node"]], None, names
        )
        if arrays["counts"].sum() != len(merged) or not np.isin(merged.class_id, range(len(names))).all():
            raise ValueError("its arrays do not agree")
        rows = zip(
            arrays["digests"].astype(str).tolist(), arrays["counts"], arrays["counts"].cumsum(), strict=True
        )
        return {digest: merged[end - count : end] for digest, count, end in rows}
