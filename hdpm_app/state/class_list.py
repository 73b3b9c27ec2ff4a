"""The open dataset's classes in a fixed order, each with its colour."""

from collections.abc import Iterable

from hdpm_core.data.colours import class_colours


class ClassList:
    """A class keeps its place, and so its number key, however many boxes come and go."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._places = list(dict.fromkeys(names))  # with removed classes, for undo to put back
        self.names, self._colours = list(self._places), class_colours(self._places)

    def colour(self, name: str, among: Iterable[str] = ()) -> str:
        if name not in self._colours:
            self._colours = class_colours((name, *among), self._colours)
        return self._colours[name]

    def add(self, names: Iterable[str]) -> None:
        listed = set(self.names)
        if new := [name for name in names if name not in listed]:
            self._places = list(dict.fromkeys((*self._places, *new)))
            self._list([name for name in self._places if name in listed or name in new])

    def remove(self, name: str, heir: str = "") -> None:
        """An `heir` that is new to the list takes the class's place."""
        if heir and heir not in self.names and name in self._places:
            self._places = [other for other in self._places if other != heir]
            self._places.insert(self._places.index(name), heir)
        self._list([other for other in self.names if other != name])

    def _list(self, names: list[str]) -> None:
        """Colours are dealt afresh, so that they are those of exported pictures and of the next sitting."""
        self.names, self._colours = names, class_colours(names)
