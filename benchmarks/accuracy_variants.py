"""Detectors that lack one part of the method, to be set beside the whole."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from hdpm_core.backbones.cache_space import cache_limit
from hdpm_core.backbones.store import Store
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.hierarchy.growth import Growth
from hdpm_core.classic.hierarchy.splitting import Splitter
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.digests import content_digest
from hdpm_core.model.model import Model
from hdpm_core.model.model_file import load_model, save_model
from hdpm_core.model.settings import DpmSettings, Settings
from hdpm_core.model.tree import NodeKind, Tree
from hdpm_core.runs.run_folder import Run


@dataclass(frozen=True)
class _EveryComponent(DpmSettings):
    def component_count(self, examples: int) -> int:
        return self.max_components


def flat_settings(components: int) -> Settings:
    return Settings(
        features="hog",
        max_depth=1,
        dpm=_EveryComponent(**asdict(Settings().dpm) | {"max_components": components}),
    )


class _Regrouper(Splitter):
    """Groups of the sizes that the VSN would give, filled in another order."""

    def __init__(self, data: TrainingSet, settings: Settings, order: np.ndarray) -> None:
        super().__init__(data, settings, Monitor())
        self._order = order

    def groups(self, members: Sequence[int]) -> list[list[int]]:
        ends = np.cumsum([len(group) for group in super().groups(members)])
        return [group.tolist() for group in np.split(sorted(members, key=self._order.__getitem__), ends[:-1])]


def regrouped(run: Run, dataset: Dataset, grouping: str, keep: Path) -> Model:
    """The run's trees grown again from their first groups on, by "aspect" ratio or at "random"."""
    path = keep / f"{grouping}-groups.hdpm"
    if not path.exists():
        records, classes = dataset.training_images(), []
        contents = {record.name: content_digest(record) for record in records}
        for name, tree in run.trees.items():
            cache = PyramidCache(run.model.backbone, Store(cache_limit()))
            data = TrainingSet.gather(records, contents, name, run.settings, cache, like=tree)
            order = np.array([sample.box.height / sample.box.width for sample in data.samples])
            if grouping == "random":
                order = np.random.default_rng(0).permutation(order)
            growth = Growth(_above_the_groups(tree), data, run.settings, Monitor())
            growth.splitter = _Regrouper(data, run.settings, order)
            classes.append(growth.grow())
        save_model(replace(run.model, classes=tuple(classes)), path)
    return load_model(path)


def around_small_node(model: Model) -> dict[str, Model]:
    """For the classes that have one: their other nodes, and it alone."""

    def keeping(small: bool) -> Model:
        entries = (
            replace(entry, nodes=tuple(n for n in entry.nodes if n.id.endswith(NodeKind.SMALL) == small))
            for entry in model.classes
            if any(node.id.endswith(NodeKind.SMALL) for node in entry.nodes)
        )
        return replace(model, classes=tuple(entries))

    return {"without the small node": keeping(False), "the small node alone": keeping(True)}


def _above_the_groups(tree: Tree) -> Tree:
    kept = {
        node.id: node for node in tree.nodes.values() if node.depth <= 2 and node.kind != NodeKind.CLUSTER
    }
    parents = {node.parent_id for node in kept.values()}
    nodes = {node.id: replace(node, settled=node.id in parents) for node in kept.values()}
    return replace(tree, nodes=nodes, selection=None)
