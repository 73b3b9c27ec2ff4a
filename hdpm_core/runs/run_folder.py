"""The run folder: `run.json`, the model, and a folder with each class's tree."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hdpm_core.base.archive import check_format, explaining
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import patiently, write_file
from hdpm_core.data.folders import written_parts
from hdpm_core.data.project import owner_of
from hdpm_core.model.model import Model
from hdpm_core.model.model_file import RUN_MODEL, load_model, save_thresholds
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Tree
from hdpm_core.model.tree_files import TREE_FILE, write_name
from hdpm_core.runs.migrations import stored_settings

RUN_FILE, SCORE_FILE, LOCK_FILE = "run.json", "score.json", ".lock"
_FORMAT, _VERSION = "HDPM run", 5


@dataclass(frozen=True)
class RunHeader:
    dataset_path: Path
    class_names: tuple[str, ...]
    settings: Settings
    data_digest: str  # of every image and label that training saw
    parent: Path | None = None  # the earlier run that this one started from
    finished_classes: int = 0  # so many of `class_names`, from the first, are in the model or skipped
    skipped: dict[str, str] = field(default_factory=dict)  # why it cannot be trained, by class
    custom: bool = False  # the recipe was the caller's own, and not what the preset then gave

    @property
    def classes_left(self) -> tuple[str, ...]:
        return tuple(name for name in self.class_names[self.finished_classes :] if name not in self.skipped)

    @property
    def provisional(self) -> bool:
        """Whether what it holds so far may still change, so that it is too early to review or name it."""
        return self.settings.detector.joint and bool(self.classes_left)

    def settings_for(self, given: Settings) -> Settings:
        """Presets are tuned between releases, and the same choices must still go on with this run."""
        same = given.choices == self.settings.choices and not (given.custom or self.custom)
        return self.settings if same else given


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    dataset_path: Path
    settings: Settings
    trees: dict[str, Tree]
    model: Model | None  # while a class is unfinished, it is there as its root, or not at all
    finished: bool
    header: RunHeader


def is_run(folder: Path) -> bool:
    return (folder / RUN_FILE).is_file()


def class_folder(folder: Path, index: int) -> Path:
    """By number, since a class's name is the user's text and may be no safe file name."""
    return folder / f"class-{index + 1}"


def load_run(folder: Path | str) -> Run:
    """Open the folder that `train` wrote, whether or not it finished.

    For example:

        run = load_run("run")
        run.model, run.trees["fish"], run.settings, run.finished
    """
    folder = Path(folder)
    header = read_header(folder)
    trees = read_trees(folder, header, header.class_names)
    model = load_model(folder) if header.finished_classes or (folder / RUN_MODEL).exists() else None
    return Run(folder, header.dataset_path, header.settings, trees, model, not header.classes_left, header)


def read_trees(folder: Path, header: RunHeader, names: Sequence[str]) -> dict[str, Tree]:
    """Of those classes among `names` that the run has begun and not skipped."""
    begun = {
        name: class_folder(folder, index)
        for index, name in enumerate(header.class_names)
        if name in names
        and name not in header.skipped
        and (index < header.finished_classes or (class_folder(folder, index) / TREE_FILE).exists())
    }
    return header.settings.detector.read_trees(folder, header.settings, begun, header.dataset_path)


def name_node(folder: Path, class_name: str, node_id: str, name: str) -> dict[str, str]:
    """Keep the user's name for a node with the run, on one line. Returns all the names of that tree."""
    header = read_header(folder)
    if header.provisional:
        raise HdpmError("The groups may still change. Let training finish before you name them.")
    tree_folder = class_folder(folder, header.class_names.index(class_name))
    return write_name(tree_folder, node_id, " ".join(name.split()))


def read_header(folder: Path) -> RunHeader:
    if not is_run(folder):
        raise HdpmError(f"{folder} is not a run folder: it has no {RUN_FILE}.")
    with explaining(folder / RUN_FILE, "run file"):
        content = json.loads(patiently((folder / RUN_FILE).read_bytes))
        check_format(folder / RUN_FILE, content, _FORMAT, _VERSION)
        try:
            settings = stored_settings(content["settings"], content["version"])
        except HdpmError as error:
            raise ValueError(error) from error
        names = tuple(map(str, content["classes"]))
        place = folder.resolve()
        beside = place.parent if content["version"] >= 5 else Path()
        return RunHeader(
            owner_of(place) or beside / content["dataset"],
            names,
            settings,
            content["data_digest"],
            content["parent"] and _parent(place, content["parent"]),
            int(content["finished_classes"]),
            {name: str(reason) for name, reason in content.get("skipped", {}).items() if name in names},
            bool(content.get("custom")),
        )


def _parent(folder: Path, written: str) -> Path:
    """Runs that have moved into a project are neighbours still, whichever system wrote the path."""
    neighbour = folder.parent.joinpath(*written_parts(written)[-1:])
    is_neighbour = owner_of(folder) and neighbour != folder and not is_run(folder.parent / written)
    return neighbour if is_neighbour else folder.parent / written


def write_header(folder: Path, header: RunHeader) -> None:
    """A run in a project names no place. Taken out, it looks for its dataset and its parent beside itself."""
    place = folder.resolve()

    def written(path: Path) -> str:
        is_near = (owner := owner_of(place)) and (path == owner or path.parent == place.parent)
        return path.name if is_near else str(path)

    content = {
        "format": _FORMAT,
        "version": _VERSION,
        "dataset": written(header.dataset_path),
        "classes": header.class_names,
        "settings": asdict(header.settings) | {"detector": header.settings.recipe.detector},
        "data_digest": header.data_digest,
        "parent": header.parent and written(header.parent),
        "finished_classes": header.finished_classes,
        "skipped": header.skipped,
        "custom": header.custom,
    }
    write_file(folder / RUN_FILE, json.dumps(content, indent=1).encode())


def point_to_dataset(folder: Path, root: Path) -> None:
    """Note where the run's dataset is now. All else stays as the run's own version wrote it."""
    with explaining(folder / RUN_FILE, "run file"):
        content = json.loads(patiently((folder / RUN_FILE).read_bytes))
    write_file(folder / RUN_FILE, json.dumps(content | {"dataset": str(root)}, indent=1).encode())


def keep_thresholds(path: Path, thresholds: Mapping[str, float]) -> None:
    """The classes that are not named go back to the trained ones.

    Training writes a run's model anew until the run is finished, and never afterwards.
    """
    file = path / RUN_MODEL if path.is_dir() else path
    if file.name == RUN_MODEL and is_run(file.parent) and read_header(file.parent).classes_left:
        raise HdpmError(
            f"The run in {file.parent} is unfinished, and training would replace its model. "
            "Finish it before you save thresholds, or save the model as a file and set them there."
        )
    save_thresholds(file, thresholds)
