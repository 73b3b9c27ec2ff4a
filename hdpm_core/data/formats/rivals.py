"""Choosing among the files that describe one image, and saying what was chosen."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Problem
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Annotation, Findings
from hdpm_core.data.formats.places import Standing


class Claim(NamedTuple):
    """An annotation, and an image that it may be for."""

    annotation: Annotation
    image: Path
    source: Path  # the folder of files, or the one file for many images, that stands or falls as a whole
    standing: Standing
    nearness: tuple[int, ...]  # of the file to the image
    merit: tuple[Any, ...]  # what breaks a tie; more is better

    def rank(self) -> tuple[Any, ...]:
        return self.standing > Standing.SCORED, self.nearness, self.standing.trusted, self.merit


def settle(listing: Listing, claims: Sequence[Claim], found: Findings) -> list[Claim]:
    """Give each image its best annotation in `found`. Returns the claims, best first, of sources in use."""
    claims = sorted(claims, key=Claim.rank, reverse=True)
    beaten = {}
    winners = _winners(claims)
    if not all(claim.standing.trusted for claim in claims) and (beaten := _beaten(claims, winners)):
        winners = _winners([claim for claim in claims if claim.source not in beaten])
    found.annotations = {image: claim.annotation for image, claim in winners.items()}
    found.weight = sum(_weight(claim) for claim in winners.values())

    used = {id(claim.annotation) for claim in winners.values()}
    losers = {id(c.annotation): c for c in reversed(claims) if id(c.annotation) not in used}.values()
    found.passed_over.update(claim.annotation.file for claim in losers)
    found.problems += _conflicts(listing, sorted(losers, key=lambda claim: claim.image), winners, beaten)
    for source in sorted({claim.source for claim in winners.values() if claim.standing == Standing.DERIVED}):
        message = (
            f"{listing.shown(source)} is named like a backup or a model's output. "
            "Its labels are used, since its images have no others."
        )
        found.problems.append(Problem(source, message))
    return [claim for claim in claims if claim.source not in beaten]


def _winners(claims: Sequence[Claim]) -> dict[Path, Claim]:
    winners: dict[Path, Claim] = {}
    taken = set()
    for claim in claims:
        if id(claim.annotation) not in taken and winners.setdefault(claim.image, claim) is claim:
            taken.add(id(claim.annotation))
    return winners


def _beaten(claims: Sequence[Claim], winners: dict[Path, Claim]) -> dict[Path, Path]:
    """Each suspect source that doubles a trusted one, and that one.

    None of it is used: where the true labels have no file, a model's guess must not fill the gap.
    """
    sizes = Counter(claim.source for claim in claims)
    trusted = {image: claim.source for image, claim in winners.items() if claim.standing.trusted}
    by_folder = {image.parts[:-1]: source for image, source in trusted.items()}
    shared: Counter[tuple[Path, Path]] = Counter()
    beaten = {}
    for claim in claims:
        if claim.standing == Standing.DERIVED and (better := by_folder.get(claim.image.parts[:-1])):
            beaten[claim.source] = better
        elif not claim.standing.trusted and (better := trusted.get(claim.image)):
            shared[claim.source, better] += 1
    for (source, better), count in shared.items():
        if 2 * count >= min(sizes[source], sizes[better]):
            beaten[source] = better
    return {source: better for source, better in beaten.items() if source != better}


def _weight(claim: Claim) -> float:
    if claim.annotation.broken or (claim.annotation.faults and not claim.annotation.objects):
        return 0.0
    return 1.0 if claim.standing.trusted else 0.5 if claim.standing == Standing.DOUBTFUL else 0.1


def _conflicts(
    listing: Listing, losers: Sequence[Claim], winners: dict[Path, Claim], beaten: dict[Path, Path]
) -> Iterator[Problem]:
    """One for each two sources. Files that say the same are no conflict."""
    lost = defaultdict(list)
    for claim in losers:
        if (winner := winners.get(claim.image)) is None:
            lost[beaten[claim.source], claim.source].append(claim)
        elif _boxes(winner.annotation) != _boxes(claim.annotation):
            lost[winner.source, claim.source].append(claim)
    for (used, other), claims in lost.items():
        first, images = claims[0], some([claim.image.name for claim in claims])
        if (used == other or len(claims) == 1) and first.image in winners:
            used, other = winners[first.image].annotation.file, first.annotation.file
        ours, theirs = listing.shown(used), listing.shown(other)
        if used == other:
            message = f"{ours} has several entries for {images}. The first is used."
        else:
            message = f"{ours} and {theirs} disagree on {images}. {ours} is used, and {theirs} passed over."
        yield Problem(other, message)


def _boxes(annotation: Annotation) -> list[tuple[Any, ...]]:
    return sorted(item[1:] for item in annotation.objects)
