"""Fitting the three checks to a dataset, in two passes.

`audit_labels` judges the labels by models that did not see their image, which is what ablation needs.
`audit_missing` then seeks the missing boxes, and judges the labels again. It may be given the candidates of a
better model that was trained meanwhile. That one was told that an unlabelled object is background, but seldom
memorises it; where it does, the likely candidates of the first pass are still there.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdpm_core.audit.evidence import CandidateBoxes, Evidence, ImageLabels
from hdpm_core.audit.labels import LabelCheck
from hdpm_core.audit.missing import MissingCheck
from hdpm_core.audit.mistakes import Mistake
from hdpm_core.audit.mixture import Cases, Tail, fit_mixture, regression
from hdpm_core.audit.objects import ObjectCheck
from hdpm_core.audit.planted_errors import plant_errors
from hdpm_core.audit.probe import fit_probes
from hdpm_core.base.monitor import Monitor

_GROUPS = 20  # of images, which the probe leaves out in turn
# Mistakes that repeat look a little less wrong than planted ones, since the probe learns them.
_WRONG_TAIL = Tail(least=0.005, deviations=3, most=0.5)
_MISSING_TAIL = Tail(least=0.025)
# Where labels and detections usually agree less than this, the edges are vague. Labels that differ by taste
# then look like shifted ones and swell their count, so their log odds fall with each point of IoU below it.
_CRISP_IOU, _VAGUENESS_COST = 0.7, 8.0
_WORTH_KEEPING = -3.0  # the log odds of a candidate, from the first pass to the second


@dataclass(frozen=True, eq=False)
class Auditor:
    """The fitted models. They can judge an image that they have not learnt from."""

    probe: np.ndarray
    counts: np.ndarray  # of each class's labels
    rivals: np.ndarray  # (classes, classes) bool: one object cannot have both
    objects: np.ndarray  # these three are the weights of the checks
    labels: np.ndarray
    missing: np.ndarray  # empty until `audit_missing`

    def check(self, evidence: Evidence) -> tuple[np.ndarray, MissingCheck]:
        """The labels' FINDING rows, and the cases of the last check."""
        objects = ObjectCheck(evidence, self.probe)
        labels = LabelCheck(evidence, self.probe, objects.log_odds(self.objects), self.counts)
        return labels.findings(self.labels), MissingCheck(labels, self.labels, objects.scores, self.rivals)

    def findings(self, evidence: Evidence) -> np.ndarray:
        """FINDING rows, in the units of the evidence: one for each label, and then the missing boxes."""
        rows, missing = self.check(evidence)
        return np.concatenate([rows, missing.findings(self.missing)])


@dataclass(frozen=True, eq=False)
class LabelAudit:
    """What a run keeps."""

    class_names: tuple[str, ...]
    auditor: Auditor
    findings: Mapping[tuple[str, str], np.ndarray]  # by an image's name and digest: FINDING rows, in pixels

    @staticmethod
    def of(
        names: tuple[str, ...],
        auditor: Auditor,
        findings: Mapping[str, np.ndarray],
        digests: Mapping[str, str],
    ) -> "LabelAudit":
        """From each image's FINDING rows in pixels, by its name."""
        return LabelAudit(names, auditor, {(name, digests[name]): rows for name, rows in findings.items()})

    def by_name(self, digests: Mapping[str, str]) -> dict[str, np.ndarray]:
        """The findings of these images. They follow a renamed file, and never go to a replaced one."""
        by_content = {digest: rows for (_, digest), rows in self.findings.items()}
        return {
            name: self.findings.get((name, digest), by_content[digest])
            for name, digest in digests.items()
            if digest in by_content
        }


@dataclass(frozen=True, eq=False)
class FirstPass:
    auditor: Auditor
    # For each image:
    probes: Sequence[np.ndarray]  # that did not learn from it
    evidence: Sequence[Evidence]
    findings: Sequence[np.ndarray]  # of its labels


def audit_labels(
    images: Sequence[ImageLabels],
    examine: Callable[[int, np.ndarray], Evidence],
    groups: np.ndarray,
    rivals: np.ndarray,
    seed: int,
    monitor: Monitor,
    task: str,
) -> FirstPass:
    """`examine` takes an image's number and its planted errors, as CHECKED_BOX rows.

    `groups` (images,) numbers the images, with one number for near-copies. `rivals` is as in `Auditor`.
    Every class must have a label. Progress is reported under the name `task`.
    """
    rng = np.random.default_rng(seed)
    planted = plant_errors(images, rng)
    evidence = list(monitor.map(lambda number: examine(number, planted[number]), range(len(images)), task))
    return _fit(evidence, groups % _GROUPS, rivals, rng)


def audit_missing(
    first: FirstPass, search: Callable[[int], CandidateBoxes], monitor: Monitor, task: str
) -> tuple[Auditor, list[np.ndarray]]:
    """The finished auditor, and each image's FINDING rows. `search` gives an image's candidates."""

    def check(number: int) -> tuple[np.ndarray, MissingCheck]:
        auditor = replace(first.auditor, probe=first.probes[number])
        return auditor.check(first.evidence[number].widened(search(number)))

    checked = list(monitor.map(check, range(len(first.evidence)), task))
    cases = Cases.join(missing.cases for _, missing in checked)
    weights = fit_mixture(cases, 1, first.auditor.counts.sum(), _MISSING_TAIL)
    findings = [np.concatenate([rows, missing.findings(weights)]) for rows, missing in checked]
    return replace(first.auditor, missing=weights), findings


def _fit(
    evidence: Sequence[Evidence], groups: np.ndarray, rivals: np.ndarray, rng: np.random.Generator
) -> FirstPass:
    counts = np.bincount(np.concatenate([image.labels["class"] for image in evidence]))
    *by_group, of_all = fit_probes(evidence, groups, counts, rng)
    probes = [by_group[group] for group in groups]

    candidates = list(map(ObjectCheck, evidence, probes))
    features, hits, costs = Cases.join(check.cases for check in candidates)
    objects = regression(features, np.eye(2)[hits], costs)

    checks = [
        LabelCheck(check.evidence, probe, check.log_odds(objects), counts)
        for check, probe in zip(candidates, probes, strict=True)
    ]
    labels = fit_mixture(
        Cases.join(check.cases for check in checks), Mistake.MISNAMED, counts.sum(), _WRONG_TAIL
    )
    agreement = np.median(np.concatenate([check.agreement() for check in checks]))
    labels[-1, Mistake.SHIFTED - 1] -= _VAGUENESS_COST * max(_CRISP_IOU - agreement, 0)
    return FirstPass(
        Auditor(of_all, counts, rivals, objects, labels, missing=np.zeros(0)),
        probes,
        [check.evidence.narrowed(check.objects.max(axis=1) > _WORTH_KEEPING) for check in checks],
        [check.findings(labels) for check in checks],
    )
