"""The file that names YOLO's class numbers: a YAML file, or a name on each line."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.classes import tidy
from hdpm_core.data.formats.text import TextFile, spliced

MAX_LIST_BYTES = 2**20
YAML_SUFFIXES = (".yaml", ".yml")
TEXT_LISTS = ("classes.txt", "_classes.txt", "labels.txt", "predefined_classes.txt")


@dataclass(frozen=True)
class ClassList:
    source: TextFile
    names: dict[int, str]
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
            return None
        if not all(
            key.isdecimal() and len(key) < 10 and isinstance(n, yaml.ScalarNode) for key, n in entries
        ):
            raise HdpmError(f"Cannot read {source.path}: 'names' must give one name for each class number.")
        return ClassList(source, {int(key): node.value for key, node in entries if node.value.strip()}, nodes)

    def texts(self, key: str) -> list[str]:
        """The text, or each of the list of texts, under a key of a YAML file."""
        node = self.nodes.get(key)
        nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [each.value for each in nodes if isinstance(each, yaml.ScalarNode) and each.value]

    def number_of(self, name: str) -> int | None:
        return next((number for number, known in self.names.items() if tidy(known) == name), None)

    def with_class(self, name: str) -> "ClassList":
        """With one more class at the end, and all else as it was."""
        number, source = max(self.names, default=-1) + 1, self.source
        end = len(source.text.rstrip())
        plain = [(end, end, source.newline + name if self.names else name)]
        text = spliced(source.text, self._yaml_splices(number, name) if self.nodes else plain)
        longer = ClassList.of(TextFile(source.path, text, source.codec, source.byte_order_mark))
        if longer is None or longer.number_of(name) != number or len(longer.names) != len(self.names) + 1:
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
