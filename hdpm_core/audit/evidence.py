"""What the networks make of an image, its labels and its decoys. It is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdpm_core.audit.decoys import label_claims
from hdpm_core.audit.findings import Mistake
from hdpm_core.backbones.backbone import FeatureMaps, map_inputs
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.ops.boxes import box_iou
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.networks.box_head import BoxHead, Candidates
from hdpm_core.two_stage.networks.refiner import refined_graph
from hdpm_core.two_stage.projection import CHANNELS
from hdpm_core.two_stage.trees.roi_dpm import describe

_FINE_CHANNELS = 24
_ALIKE, _SHARPNESS = 0.5, 10  # a label's vote is 1 at this cosine, and its logarithm rises so steeply
LEAST_VOTES = 0.5  # added before taking their logarithm


@dataclass(frozen=True, eq=False)
class Evidence:
    """One image, with what the box head makes of it. Vectors are what the probe reads."""

    image: LabelledViews
    found: Candidates
    found_vectors: np.ndarray
    claims: np.ndarray  # CLAIM rows: the labels, and then any decoys
    vectors: np.ndarray
    refined: np.ndarray  # (claims, 4) each box as the refiner would move it
    errors: np.ndarray  # (claims,) that it expects of the edges, as a share of the side
    logits: np.ndarray  # (claims, classes) its own

    @cached_property
    def ious(self) -> np.ndarray:
        """(boxes, candidates), for all the image's boxes."""
        return box_iou(self.image.views[0].boxes, self.found.boxes)

    @cached_property
    def claim_ious(self) -> np.ndarray:
        return box_iou(self.claims["box"], self.found.boxes)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.claims[self.claims["mistake"] == Mistake.NONE]

    def votes(self, vectors: np.ndarray, voters: np.ndarray) -> np.ndarray:
        """(boxes, classes): how many of the image's labels look like each, weighted by (boxes, labels).

        One fish of a school is best known by the others, which a model that never saw the image cannot use.
        """
        cosines = _unit(vectors) @ _unit(self.vectors[: len(self.labels)]).T
        classes = self.labels["class"][:, None] == np.arange(len(self.image.complete))
        return (voters * np.exp(_SHARPNESS * (cosines - _ALIKE))) @ classes

    def narrowed(self, candidates: np.ndarray) -> "Evidence":
        """Without the decoys, and with only a mask of the candidates."""
        found = Candidates(*(each[candidates] for each in vars(self.found).values()))
        by_claim = self.claims, self.vectors, self.refined, self.errors, self.logits
        by_label = (each[: len(self.labels)].copy() for each in by_claim)
        return Evidence(self.image, found, self.found_vectors[candidates], *by_label)

    def widened(self, more: Candidates, vectors: np.ndarray) -> "Evidence":
        """With another head's candidates as well."""
        found = map(np.concatenate, zip(vars(more).values(), vars(self.found).values(), strict=True))
        return replace(self, found=Candidates(*found), found_vectors=np.vstack([vectors, self.found_vectors]))


class Examiner:
    def __init__(self, head: BoxHead, gains: Sequence[np.ndarray]) -> None:
        graph = Graph()
        *maps, pixels = map_inputs(graph, CHANNELS)
        tokens, cells = (each.cast(np.float32) * own for each, own in zip(maps, gains, strict=True))
        boxes = graph.input("claims", np.float32, ["n", 4])
        self._refine = Session(graph, refined_graph(head.refiner, tokens, cells, pixels, boxes)._asdict())

    def __call__(
        self, image: LabelledViews, found: Candidates, found_vectors: np.ndarray, *decoys: np.ndarray
    ) -> Evidence:
        claims, maps = np.concatenate([label_claims(image), *decoys]), image.views[0].maps
        boxes, rows = np.unique(claims["box"], axis=0, return_inverse=True)
        # The graph cannot run on no boxes.
        refined = self._refine(claims=np.vstack([boxes, found.boxes[:1]]), **maps._asdict())
        by_claim = (each[rows] for each in (box_vectors(maps, boxes), *refined))
        return Evidence(image, found, found_vectors, claims, *by_claim)


def search(head: Session, maps: FeatureMaps) -> tuple[Candidates, np.ndarray]:
    """A box head's candidates, and their vectors."""
    found = Candidates.found_by(head, maps)
    return found, box_vectors(maps, found.boxes)


def vectors_of(roots: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """What the probe reads of described boxes."""
    fine = fine[..., :_FINE_CHANNELS]
    return np.hstack([roots, fine.reshape(len(fine), np.prod(fine.shape[1:]))])


def box_vectors(maps: FeatureMaps, boxes: np.ndarray) -> np.ndarray:
    return vectors_of(*describe(maps, boxes))


def vote_signs(votes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(boxes, 2): the logarithms of the votes for each one's class, and for all others."""
    own = votes[np.arange(len(votes)), classes]
    return np.log(np.column_stack([own, votes.sum(axis=1) - own]) + LEAST_VOTES)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.sqrt(np.vecdot(vectors, vectors)).clip(min=1)[:, None]
