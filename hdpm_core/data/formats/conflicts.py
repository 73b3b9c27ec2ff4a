"""Choosing among the files that describe one image, and saying what was chosen."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Annotation, ParsedLabels
from hdpm_core.data.formats.folder_names import Trust


class Candidate(NamedTuple):
    """An annotation, and an image that it may be for."""

    annotation: Annotation
    image: Path
    source: Path  # the folder of files, or the one file for many images, that stands or falls as a whole
    trust: Trust
    nearness: tuple[int, ...]  # of the file to the image
    tie_break: tuple[Any, ...]  # what breaks a tie; more is better

    def rank(self) -> tuple[Any, ...]:
        return self.trust > Trust.SCORED, self.nearness, self.trust.trusted, self.tie_break


def resolve_conflicts(
    listing: Listing, candidates: Sequence[Candidate], found: ParsedLabels
) -> list[Candidate]:
    """Give each image its best annotation in `found`. Returns those of sources in use, best first."""
    candidates = sorted(candidates, key=Candidate.rank, reverse=True)
    beaten = {}
    winners = _winners(candidates)
    if not all(candidate.trust.trusted for candidate in candidates) and (
        beaten := _beaten(candidates, winners)
    ):
        winners = _winners([candidate for candidate in candidates if candidate.source not in beaten])
    found.annotations = {image: candidate.annotation for image, candidate in winners.items()}
    found.weight = sum(_weight(candidate) for candidate in winners.values())

    used = {id(candidate.annotation) for candidate in winners.values()}
    losers = {id(c.annotation): c for c in reversed(candidates) if id(c.annotation) not in used}.values()
    found.passed_over.update(candidate.annotation.file for candidate in losers)
    found.problems += _conflicts(
        listing, sorted(losers, key=lambda candidate: candidate.image), winners, beaten
    )
    for source in sorted(
        {candidate.source for candidate in winners.values() if candidate.trust == Trust.DERIVED}
    ):
        message = (
            f"{listing.shown(source)} is named like a backup or a model's output. "
            "Its labels are used, since its images have no others."
        )
        found.problems.append(Problem(source, message))
    return [candidate for candidate in candidates if candidate.source not in beaten]


def _winners(candidates: Sequence[Candidate]) -> dict[Path, Candidate]:
    winners: dict[Path, Candidate] = {}
    taken = set()
    for candidate in candidates:
        if (
            id(candidate.annotation) not in taken
            and winners.setdefault(candidate.image, candidate) is candidate
        ):
            taken.add(id(candidate.annotation))
    return winners


def _beaten(candidates: Sequence[Candidate], winners: dict[Path, Candidate]) -> dict[Path, Path]:
    """Each suspect source that doubles a trusted one, and that one.

    None of it is used: where the true labels have no file, a model's guess must not fill the gap.
    """
    sizes = Counter(candidate.source for candidate in candidates)
    trusted = {image: candidate.source for image, candidate in winners.items() if candidate.trust.trusted}
    by_folder = {image.parts[:-1]: source for image, source in trusted.items()}
    shared: Counter[tuple[Path, Path]] = Counter()
    beaten = {}
    for candidate in candidates:
        if candidate.trust == Trust.DERIVED and (better := by_folder.get(candidate.image.parts[:-1])):
            beaten[candidate.source] = better
        elif not candidate.trust.trusted and (better := trusted.get(candidate.image)):
            shared[candidate.source, better] += 1
    for (source, better), count in shared.items():
        if 2 * count >= min(sizes[source], sizes[better]):
            beaten[source] = better
    return {source: better for source, better in beaten.items() if source != better}


def _weight(candidate: Candidate) -> float:
    if candidate.annotation.broken or (candidate.annotation.faults and not candidate.annotation.objects):
        return 0.0
    return 1.0 if candidate.trust.trusted else 0.5 if candidate.trust == Trust.DOUBTFUL else 0.1


def _conflicts(
    listing: Listing, losers: Sequence[Candidate], winners: dict[Path, Candidate], beaten: dict[Path, Path]
) -> Iterator[Problem]:
    """One for each two sources. Files that say the same are no conflict."""
    lost = defaultdict(list)
    for candidate in losers:
        if (winner := winners.get(candidate.image)) is None:
            lost[beaten[candidate.source], candidate.source].append(candidate)
        elif _boxes(winner.annotation) != _boxes(candidate.annotation):
            lost[winner.source, candidate.source].append(candidate)
    for (used, other), candidates in lost.items():
        first, images = candidates[0], some([candidate.image.name for candidate in candidates])
        if (used == other or len(candidates) == 1) and first.image in winners:
            used, other = winners[first.image].annotation.file, first.annotation.file
        ours, theirs = listing.shown(used), listing.shown(other)
        if used == other:
            message = f"{ours} has several entries for {images}. The first is used."
        else:
            message = f"{ours} and {theirs} disagree on {images}. {ours} is used, and {theirs} passed over."
        yield Problem(other, message)


def _boxes(annotation: Annotation) -> list[tuple[Any, ...]]:
    return sorted(item[1:] for item in annotation.objects)
