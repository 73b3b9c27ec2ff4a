"""The scale at which `hdpm detect` and `hdpm count` search: its options, and the word on what was used."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hdpm_app.cli.output import note
from hdpm_core.base.errors import require

if TYPE_CHECKING:
    from hdpm_core.model.video import FramePrediction
    from hdpm_core.ops.detections import Detections

_MOST_ZOOM = 8


def _checked(zoom: float) -> float:
    require(
        1 / _MOST_ZOOM <= zoom <= _MOST_ZOOM,
        f"--zoom must be from {1 / _MOST_ZOOM} to {_MOST_ZOOM}, not {zoom:g}.",
    )
    return zoom


ZoomOption = Annotated[
    float,
    typer.Option(metavar="Z", callback=_checked, help="2 finds objects of half the size, and 0.5 of double."),
]
ScaleOption = Annotated[
    Literal["auto", "fit", "native"],
    typer.Option(help="For a large picture: reduce it to fit, or search its native pixels in tiles."),
]


def note_search(name: str, found: "Detections") -> None:
    if search := found.search:
        zoom = f" --zoom {search.zoom:g}" * (search.zoom != 1)
        note(f"{name}: {search} (--scale {search.scale}{zoom}).")


def noting_searches(name: str, frames: Iterable["FramePrediction"]) -> Iterator["FramePrediction"]:
    """The same frames. Each scale is named once."""
    named = set()
    for frame in frames:
        if (search := frame.detections.search) and (search.scale, search.zoom) not in named:
            named.add((search.scale, search.zoom))
            note_search(name, frame.detections)
        yield frame
