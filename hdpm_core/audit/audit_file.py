"""The audit of a two-stage run's labels: the one that training made, and that of the other images."""

from pathlib import Path

import numpy as np

from hdpm_core.audit.auditor import Auditor, LabelAudit
from hdpm_core.audit.mistakes import FINDING, Mistake
from hdpm_core.base.archive import check_format, explaining, read_archive, write_archive

AUDIT_FILE, LATER_AUDIT_FILE = "audit.zip", "audit-later.zip"
_FORMAT, _VERSION = "HDPM audit", 1


def write_audit(path: Path, audit: LabelAudit) -> None:
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "classes": audit.class_names,
        "images": list(audit.findings),
    }
    arrays = vars(audit.auditor).copy()
    arrays["findings"] = np.concatenate([np.zeros(0, FINDING), *audit.findings.values()])
    arrays["lengths"] = np.array(list(map(len, audit.findings.values())), np.int32)
    write_archive(path, header, arrays)


def read_audit(path: Path) -> LabelAudit:
    with explaining(path, "run file"):
        header, arrays = read_archive(path)
        check_format(path, header, _FORMAT, _VERSION)
        names = tuple(map(str, header["classes"]))
        rows, lengths = arrays.pop("findings").astype(FINDING, casting="equiv"), arrays.pop("lengths")
        if not (
            lengths.sum() == len(rows)
            and np.isin([rows["class"], rows["proposed_class"]], range(len(names))).all()
            and np.isin(rows["mistake"], list(Mistake)[1:]).all()
        ):
            raise ValueError("its arrays do not agree")
        findings = {
            (str(name), str(digest)): rows[end - length : end]
            for (name, digest), length, end in zip(header["images"], lengths, lengths.cumsum(), strict=True)
        }
        return LabelAudit(names, Auditor(**arrays), findings)
