"""What long jobs report. Events are immutable, so a listener may hand them to another thread."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """Base of everything that a listener receives. Listeners pass over kinds that they do not know."""


@dataclass(frozen=True)
class Progress(Event):
    """`done` of `total` steps of one task, named in the user's words."""

    task: str
    done: int
    total: int


@dataclass(frozen=True)
class Notice(Event):
    """Something that the user should know, and that does not end the job."""

    message: str


Listener = Callable[[Event], None]
