"""The evidence for a two-stage run: training's audit of its own images, and that auditor's of the others."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hdpm_core.audit.audit_file import AUDIT_FILE, LATER_AUDIT_FILE, read_audit, write_audit
from hdpm_core.audit.auditor import LabelAudit
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.digests import content_digests
from hdpm_core.review.findings import ClassFindings
from hdpm_core.runs.run_folder import Run
from hdpm_core.two_stage.evidence import audit_other_images


def gather_findings(
    run: Run, records: Sequence[ImageRecord], monitor: Monitor, *, examine: bool, again: bool = False
) -> dict[str, ClassFindings]:
    """With `examine`, also of the images that are not yet judged, which takes a pass of the model.

    Findings go by an image's content, so they follow a renamed file and never go to a replaced one.
    """
    if not any(tree.validation_images for tree in run.trees.values()):
        raise HdpmError(
            "This run had too few different images to hold any out, so it cannot check their labels. "
            "Label at least eight, and train again."
        )
    audit, digests = read_audit(run.folder / AUDIT_FILE), content_digests(records, monitor)
    records = [record for record in records if record.name in digests]
    known = _by_name(audit, digests)
    later = {} if again else _later_findings(run, audit, digests)
    if examine and (rest := [r for r in records if r.name not in known and r.name not in later]):
        later |= audit_other_images(run.model, audit, rest, monitor)
        try:
            findings = {(name, digests[name]): rows for name, rows in later.items()}
            write_audit(run.folder / LATER_AUDIT_FILE, replace(audit, findings=findings))
        except HdpmError as error:
            monitor.report(Notice(f"{error} The next review will have to examine the images again."))
    known = later | known
    images = {(r.name, r.fingerprint): known[r.name] for r in records if r.name in known}
    return {name: ClassFindings(audit.class_names, images) for name in audit.class_names}


def _by_name(audit: LabelAudit, digests: Mapping[str, str]) -> dict[str, np.ndarray]:
    by_content = {digest: rows for (_, digest), rows in audit.findings.items()}
    return {
        name: audit.findings.get((name, digest), by_content[digest])
        for name, digest in digests.items()
        if digest in by_content
    }


def _later_findings(run: Run, audit: LabelAudit, digests: Mapping[str, str]) -> dict[str, np.ndarray]:
    """They can be made again, so a file that is damaged or of another auditor counts as none."""
    with suppress(HdpmError):
        later = read_audit(run.folder / LATER_AUDIT_FILE)
        if later.class_names == audit.class_names and np.array_equal(
            later.auditor.probe, audit.auditor.probe
        ):
            return _by_name(later, digests)
    return {}
