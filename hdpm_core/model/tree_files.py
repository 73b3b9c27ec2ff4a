"""One class's tree in a run folder: `tree.json`, and a file for each trained node."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hdpm_core.base.archive import Arrays, explaining, finite_numbers, read_archive, write_archive
from hdpm_core.base.files import patiently, write_file
from hdpm_core.data.boxes import Box
from hdpm_core.model.tree import ROOT_ID, Node, NodeFit, Sample, Selection, Tree

TREE_FILE = "tree.json"
_NAMES_FILE = "names.json"  # apart from the tree, which training rewrites
# An id becomes a file name, so nothing else may pass.
_NODE_ID = re.compile(r"root(\.(head|tail|small|[0-9]+))*")
# From a node file, and the number of images that its tree holds out.
FitReader = Callable[[dict[str, Any], Arrays, int], NodeFit]


def write_fit(folder: Path, node_id: str, fit: NodeFit) -> None:
    """Write it before the tree that mentions it."""
    write_archive(_fit_path(folder, node_id), *fit.to_archive())


def write_tree(folder: Path, tree: Tree, dataset_root: Path) -> None:
    def sample_entry(sample: Sample) -> dict[str, Any]:
        inside = sample.path.is_relative_to(dataset_root)
        return asdict(sample) | {
            "path": (sample.path.relative_to(dataset_root) if inside else sample.path).as_posix()
        }

    content = {
        "class": tree.class_name,
        **tree.detector_entries(),
        "validation_images": tree.validation_images,
        "other_images": tree.other_images,
        "samples": [sample_entry(sample) for sample in tree.samples],
        "nodes": [
            {
                "id": node.id,
                "members": node.members,
                "trainable": node.trainable,
                "trained": node.fit is not None,
                "settled": node.settled,
            }
            for node in tree.nodes.values()
        ],
        "selection": tree.selection and asdict(tree.selection),
    }
    write_file(folder / TREE_FILE, json.dumps(content).encode())


def write_name(folder: Path, node_id: str, name: str) -> dict[str, str]:
    """An empty name takes the node's away. Returns all the tree's names."""
    names = {key: text for key, text in (_read_names(folder) | {node_id: name}).items() if text}
    write_file(folder / _NAMES_FILE, json.dumps(names, indent=1).encode())
    return names


def _read_names(folder: Path) -> dict[str, str]:
    path = folder / _NAMES_FILE
    with explaining(path, "run file"):
        names = json.loads(patiently(path.read_bytes)) if path.exists() else {}
        if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
            raise ValueError("it must give a name for each node")
        return names


def read_tree(folder: Path, dataset_root: Path, read_fit: FitReader) -> tuple[Tree, dict[str, Any]]:
    """Also the file's whole content, which holds the `Tree.detector_entries`."""
    with explaining(folder / TREE_FILE, "run file"):
        content = json.loads(patiently((folder / TREE_FILE).read_bytes))
        samples = tuple(_sample(entry, dataset_root) for entry in content["samples"])
        nodes: dict[str, Node] = {}
        for entry in content["nodes"]:
            fit = None
            if entry["trained"]:
                path, images = _fit_path(folder, entry["id"]), len(content["validation_images"])
                fit = _read_fit(path, len(samples), images, read_fit)
            node = Node(
                entry["id"], tuple(entry["members"]), bool(entry["trainable"]), fit, bool(entry["settled"])
            )
            parent = nodes.get(node.parent_id or "")
            if not _NODE_ID.fullmatch(node.id) or not (node.id == ROOT_ID or (parent and parent.fit)):
                raise ValueError(f"the node {node.id!r} has no place in the tree")
            if not node.members or not set(node.members) <= set(range(len(samples))):
                raise ValueError(f"the members of {node.id} are not among the samples")
            nodes[node.id] = node
        selection = content["selection"] and Selection(
            **{k: tuple(v) for k, v in content["selection"].items()}
        )
        if ROOT_ID not in nodes or (
            selection and not all(nodes[node_id].fit for node_id in selection.node_ids)
        ):
            raise ValueError("a node is missing")
        tree = Tree(
            str(content["class"]),
            samples,
            nodes,
            selection,
            tuple(content["validation_images"]),
            tuple(content.get("other_images", ())),
            _read_names(folder),
        )
        return tree, content


def _sample(entry: dict[str, Any], dataset_root: Path) -> Sample:
    box = Box(**finite_numbers(dict(zip(Box._fields, entry["box"], strict=True))))
    path = dataset_root / entry["path"]
    return Sample(
        str(entry["image"]),
        path,
        bool(entry["upright"]),
        str(entry["label_key"]),
        box,
        bool(entry["held_out"]),
    )


def _fit_path(folder: Path, node_id: str) -> Path:
    if not _NODE_ID.fullmatch(node_id):
        raise ValueError(f"{node_id!r} is not a node's name")
    return folder / f"{node_id}.node"


def _read_fit(path: Path, sample_count: int, image_count: int, read_fit: FitReader) -> NodeFit:
    with explaining(path, "run file"):
        fit = read_fit(*read_archive(path), image_count)
        if {fit.found_margins.shape, fit.fitted_margins.shape} != {(sample_count,)}:
            raise ValueError("it belongs to another tree")
        return fit
