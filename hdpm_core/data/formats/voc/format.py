"""VOC behind the formats' seam."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord
from hdpm_core.data.folders import Listing
from hdpm_core.data.formats.annotations import Draft, Format, ParsedLabels
from hdpm_core.data.formats.pairing import new_annotation_path, read_paired
from hdpm_core.data.formats.text import MAX_FILE_BYTES, read_bytes
from hdpm_core.data.formats.voc.annotation import parse_annotation
from hdpm_core.data.formats.voc.writer import VocDraft, new_annotation


class Voc(Format):
    name, title = "voc", "VOC"
    smallest_side = 1.0  # both ends are included
    image_folder = "JPEGImages"

    def read(self, listing: Listing) -> ParsedLabels:
        files = listing.files(".xml")
        return read_paired(
            listing, files, lambda file: parse_annotation(read_bytes(file, MAX_FILE_BYTES), file)
        )

    def new_file(self, image: ImageRecord, others: Sequence[ImageRecord]) -> Path:
        return new_annotation_path(image, others, ".xml", image.path.parent)

    def draft(self, file: Path) -> Draft:
        return VocDraft(file)

    def export(self, dataset: Dataset) -> Iterator[tuple[Path, bytes]]:
        for image in dataset.images:
            if image.labelled:
                yield dataset.root / "Annotations" / f"{image.path.stem}.xml", new_annotation(image)
        for split in SPLITS:
            if lines := [f"{image.path.stem}\n" for image in dataset.images if image.split == split]:
                yield dataset.root / "ImageSets" / "Main" / f"{split}.txt", "".join(lines).encode()
