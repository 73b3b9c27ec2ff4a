"""What a detector is given when the review asks for its audit of a run's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hdpm_core.audit.audit_file import write_audit
from hdpm_core.audit.auditor import LabelAudit
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Tree


@dataclass(frozen=True)
class AuditJob:
    folder: Path  # the run's
    class_folders: Mapping[str, Path]
    settings: Settings
    model: Model | None
    trees: Mapping[str, Tree]  # of the classes that have a trained root
    records: Sequence[ImageRecord]  # the labelled images of all splits, with their labels as they are now
    digests: Mapping[str, str]  # each one's `content_digest`, by name
    monitor: Monitor
    examine: bool  # whether a model may be run, or only what is stored may be used
    again: bool  # whether to discard what earlier reviews have stored

    def keep(self, file_name: str, audit: LabelAudit) -> None:
        """Store it for the next review, if the run's folder can be written."""
        try:
            write_audit(self.folder / file_name, audit)
        except HdpmError as error:
            self.monitor.report(Notice(f"{error} The next review will have to examine the images again."))
