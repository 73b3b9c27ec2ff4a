"""hdpm tree"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hdpm_app.cli.output import JsonFlag, note, show, show_json, show_table, voc_box

if TYPE_CHECKING:
    from hdpm_core.model.tree import Node, Tree


def tree(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that 'hdpm train' wrote.")],
    as_json: JsonFlag = False,
) -> None:
    """Show each class's tree of sub-categories."""
    from hdpm_core.runs.run_folder import read_header, read_trees

    header = read_header(folder)
    trees = read_trees(folder, header, header.class_names)
    if header.classes_left:
        note(f"The run in {folder} is unfinished, so its trees are not the final ones.")
    if as_json:
        show_json({name: list(_entries(class_tree)) for name, class_tree in trees.items()})
    else:
        for class_tree in trees.values():
            show_tree(class_tree)


def show_tree(tree: "Tree") -> None:
    from hdpm_core.model.tree import ROOT_ID

    selected = tree.selection.node_ids if tree.selection else ()
    rows = [
        (
            "  " * (node.depth - 1) + tree.short_title(node.id),
            str(len(node.members)),
            validation_ap(tree, node),
            "selected" if node.id in selected else "" if node.trainable else "too few to train",
        )
        for node in _depth_first(tree, tree.nodes[ROOT_ID])
    ]
    show_table((tree.class_name, "boxes", "validation AP", ""), rows, numbers=(1, 2))
    if tree.selection and tree.validation_images:
        aps = tree.selection.validation_aps
        show(f"Validation AP of {tree.class_name}: {aps[-1]:.1f} (the root alone: {aps[0]:.1f})")
    show()


def validation_ap(tree: "Tree", node: "Node") -> str:
    return f"{node.fit.validation_ap:.1f}" if node.fit and tree.validation_images else "-"


def _depth_first(tree: "Tree", node: "Node") -> Iterator["Node"]:
    yield node
    for child in tree.children(node.id):
        yield from _depth_first(tree, child)


def _entries(tree: "Tree") -> Iterator[dict[str, Any]]:
    for node in tree.nodes.values():
        ablated = tree.ablated_in(node)
        yield {
            "id": node.id,
            "parent": node.parent_id,
            "name": tree.names.get(node.id),
            "selected": tree.selection is not None and node.id in tree.selection.node_ids,
            "members": [
                {
                    "image": tree.samples[member].image,
                    "box": voc_box(tree.samples[member].box.to_voc()),
                    "ablated": member in ablated,
                }
                for member in node.members
            ],
        }
