"""LabelMe behind the formats' seam."""

from collections.abc import Sequence
from pathlib import Path

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Draft, EditableFormat, ParsedLabels
from hdpm_core.data.formats.folder_names import Trust
from hdpm_core.data.formats.labelme.document import MAX_BYTES, parse_labelme
from hdpm_core.data.formats.labelme.writer import LabelMeDraft
from hdpm_core.data.formats.pairing import new_annotation_path, read_paired
from hdpm_core.data.formats.text import TextFile


class LabelMe(EditableFormat):
    name, title = "labelme", "LabelMe"

    def read(self, listing: Listing) -> ParsedLabels:
        files = listing.files(".json")
        # X-AnyLabeling keeps a proposal's score when a person accepts it, so a score is only a doubt.
        return read_paired(
            listing,
            files,
            lambda file: parse_labelme(TextFile.read(file, MAX_BYTES).json(), file),
            Trust.DOUBTFUL,
        )

    def new_file(self, image: ImageRecord, others: Sequence[ImageRecord]) -> Path:
        return new_annotation_path(image, others, ".json", image.path.parent)

    def draft(self, file: Path) -> Draft:
        return LabelMeDraft(file)
