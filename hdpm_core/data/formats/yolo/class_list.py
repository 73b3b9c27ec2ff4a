"""The file that names YOLO's class numbers: a YAML file, or a name on each line."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import yaml

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import class_key, tidy
from hdpm_core.data.formats.class_ids import gap_name
from hdpm_core.data.formats.text import TextFile, spliced

MAX_LIST_BYTES = 2**20
YAML_SUFFIXES = (".yaml", ".yml")
TEXT_LISTS = ("classes.txt", "_classes.txt", "labels.txt", "predefined_classes.txt")


@dataclass(frozen=True)
class ClassList:
    source: TextFile
    names: dict[int, str]  # empty for a YAML file that gives only the splits
    nodes: dict[str, yaml.Node] = field(default_factory=dict)  # the top level of a YAML file

    @staticmethod
    def read(file: Path) -> "ClassList | None":
        """None for another program's YAML."""
        return ClassList.of(TextFile.read(file, MAX_LIST_BYTES))

    @staticmethod
    def of(source: TextFile) -> "ClassList | None":
        if source.path.suffix.lower() not in YAML_SUFFIXES:
            lines = enumerate(source.text.splitlines())
            return ClassList(source, {number: name for number, name in lines if name.strip()})
        # Nodes, not values: a class called `no` or `007` stays text, and aliases are never expanded.
        root = source.parsed("YAML", lambda text: yaml.compose(text, yaml.BaseLoader), yaml.YAMLError)
        pairs = root.value if isinstance(root, yaml.MappingNode) else ()
        nodes = {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}
        listed = nodes.get("names")
        if isinstance(listed, yaml.SequenceNode):
            entries = [(str(number), node) for number, node in enumerate(listed.value)]
        elif isinstance(listed, yaml.MappingNode):
            entries = [
                (key.value if isinstance(key, yaml.ScalarNode) else "", node) for key, node in listed.value
            ]
        else:
            ours = nodes.keys() & {"train", "val", "nc", "kpt_shape"}
            return ClassList(source, {}, nodes) if ours else None
        if not all(
            key.isdecimal() and len(key) < 10 and isinstance(n, yaml.ScalarNode) for key, n in entries
        ):
            raise HdpmError(f"Cannot read {source.path}: 'names' must give one name for each class number.")
        return ClassList(source, {int(key): node.value for key, node in entries if node.value.strip()}, nodes)

    def texts(self, key: str) -> list[str]:
        """The text, or each of the list of texts, under a key of a YAML file."""
        node = self.nodes.get(key)
        nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [node.value for node in nodes if isinstance(node, yaml.ScalarNode) and node.value]

    @property
    def lists_names(self) -> bool:
        """Whether it has a place for them, even an empty one."""
        return not self.nodes or isinstance(self.nodes.get("names"), yaml.CollectionNode)

    @property
    def count(self) -> int:
        """What a YAML file gives as `nc`, or 0."""
        return next((int(text) for text in self.texts("nc") if text.isdecimal() and len(text) < 5), 0)

    def number_of(self, name: str) -> int | None:
        return self._numbers.get(name)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {tidy(name): number for number, name in reversed(self.names.items())}

    def clash_with(self, other: "ClassList") -> int | None:
        """The first number that the two name differently."""
        theirs = other.names
        clashes = (n for n, name in self.names.items() if class_key(theirs.get(n, name)) != class_key(name))
        return next(clashes, None)

    def with_class(self, name: str) -> "ClassList":
        """With one more class at the end, and all else as it was."""
        number, source = max(self.names, default=-1) + 1, self.source
        end = len(source.text.rstrip())
        plain = [(end, end, source.newline + name if self.names else name)]
        text = spliced(source.text, self._yaml_splices(number, name) if self.nodes else plain)
        longer = ClassList.of(TextFile(source.path, text, source.codec, source.byte_order_mark))
        if longer is None or longer.names != self.names | {number: name}:
            raise HdpmError(f"Cannot add the class {name!r} to {source.path} safely. Add it there yourself.")
        return longer

    def _yaml_splices(self, number: int, name: str) -> list[tuple[int, int, str]]:
        listed, entry = self.nodes["names"], json.dumps(name, ensure_ascii=False)
        assert isinstance(listed, yaml.CollectionNode)
        numbered = isinstance(listed, yaml.MappingNode)
        entry = f"{number}: {entry}" if numbered else entry
        if not listed.value:
            at = listed.start_mark.index + 1
        else:
            at = (listed.value[-1][1] if numbered else listed.value[-1]).end_mark.index
            if listed.flow_style:
                entry = f", {entry}"
            else:
                at += len((self.source.text[at:].splitlines() or [""])[0])  # past any comment
                first = (listed.value[0][0] if numbered else listed.value[0]).start_mark
                entry = (
                    self.source.newline + self.source.text[first.index - first.column : first.index] + entry
                )
        splices = [(at, at, entry)]
        if total := self.nodes.get("nc"):
            splices.append((total.start_mark.index, total.end_mark.index, str(number + 1)))
        return splices


class Numbering:
    """The class numbers for saving one label file. A new class goes into every list that agrees with its own.

    Otherwise the lists of train and val, or data.yaml and classes.txt, would give one number two meanings.
    """

    def __init__(
        self, file: Path, in_use: Path | None, lists: Mapping[Path, bool], unnamed: Collection[int]
    ) -> None:
        """`lists` says of each whether labels use it. `unnamed` are numbers that they use and it lacks."""
        self._file, self._lists, self._unnamed = file, lists, unnamed
        self._own = ClassList.read(in_use) if in_use else None
        self._longer: dict[Path, ClassList] = {}

    @property
    def classes(self) -> ClassList | None:
        """None where classes go by number."""
        return self._own if self._own and self._own.lists_names else None

    @property
    def contents(self) -> dict[Path, bytes]:
        """The lists that have changed."""
        return {file: c.source.encoded(c.source.text) for file, c in self._longer.items()}

    def number_of(self, name: str) -> int:
        if (classes := self.classes) is None:
            if not (name.isdecimal() and len(name) < 10 and name == str(int(name))):
                raise HdpmError(f"{self._file} has no class list to add {name!r} to. Add a classes.txt.")
            if self._own and 0 < self._own.count <= int(name):
                raise HdpmError(
                    f"The class {name} is beyond the `nc` of {self._own.source.path}. Raise it first."
                )
            return int(name)
        if classes.number_of(name) is None:
            self._own = classes = self._add(classes, name)
        number = classes.number_of(name)
        assert number is not None
        return number

    def _add(self, classes: ClassList, name: str) -> ClassList:
        kin, names = [classes], dict(classes.names)
        for file, in_use in self._lists.items():
            with suppress(HdpmError):  # a list that has broken or gone since has no say
                other = self._longer.get(file) or ClassList.read(file)
                if not other or file == classes.source.path or other.clash_with(classes) is not None:
                    continue
                # A far longer one is another dataset's, such as COCO's 80 beside a list of just "person".
                if in_use or len(other.names) <= 2 * len(classes.names) + 10:
                    names = other.names | names
                    kin.append(other)
        number = next((n for n, known in names.items() if tidy(known) == name), max(names, default=-1) + 1)
        if number not in names and number in self._unnamed:
            raise HdpmError(
                f"Some labels have the class {number}, which {classes.source.path} does not name. "
                f"Name it there first, or they would all become {name!r}."
            )
        names.setdefault(number, name)
        for class_list in kin:
            if class_list is classes or all(
                class_key(names[n]) == class_key(known) for n, known in class_list.names.items()
            ):
                for missing in range(max(class_list.names, default=-1) + 1, number + 1):
                    class_list = class_list.with_class(tidy(names.get(missing, gap_name(missing))))
                    self._longer[class_list.source.path] = class_list
        longer = self._longer.get(classes.source.path, classes)
        if longer.number_of(name) is None:  # its number is a gap in this list
            raise HdpmError(
                f"Cannot add the class {name!r} to {classes.source.path} safely. Add it there yourself."
            )
        return longer
