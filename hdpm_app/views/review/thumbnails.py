"""An item as a thumbnail: enough to judge a plain case without opening it."""

from collections.abc import Callable

from hdpm_app.state.review_items import Item, Outcome
from hdpm_app.widgets.grid import Thumbnail, square_crop
from hdpm_app.widgets.painting import Badge
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.review.suspects import Kind

_LONGEST_CAPTION = 16  # the grid would cut the arrow out of a longer one
_ROLES = {
    Outcome.KEPT: "good",
    Outcome.DISMISSED: "good",
    Outcome.CORRECTED: "accent",
    Outcome.ADDED: "accent",
    Outcome.DIFFICULT: "warning",
    Outcome.EXCLUDED: "warning",
    Outcome.DELETED: "bad",
    Outcome.SETTLED: "muted",
}


def extent(item: Item) -> Box:
    """Around both the box and the one proposed for it."""
    return item.case.box.union(item.case.proposed_box or item.case.box)


def caption(item: Item) -> str:
    case = item.case
    if case.kind == Kind.WRONG_CLASS:
        change = f"{case.class_name} → {case.proposed_class}"
        return change if len(change) <= _LONGEST_CAPTION else f"→ {case.proposed_class}"
    return f"missing {case.class_name}" if case.kind == Kind.MISSING else case.kind or case.image


def thumbnail(item: Item, record: ImageRecord, class_colour: Callable[[str], str]) -> Thumbnail:
    crop = square_crop(record, extent(item))
    label, proposal = item.label_in(record), item.proposal_in(record)
    outcome = None if item.is_open else item.outcome_in(record)
    return Thumbnail(
        crop.picture,
        f"{record.name}: {item.case.class_name}\n{item.case.reason}",
        [Badge(outcome, _ROLES[outcome])] if outcome else [],
        boxes=[crop.inside(label.box)] if label else [],
        image_width=crop.width,
        proposed=[crop.inside(proposal.box)] if proposal and item.case.kind != Kind.WRONG_CLASS else [],
        pen=2,
        inks=[class_colour(label.class_name)] if label else [],
        faded=not item.is_open,
    )
