"""The default detector's box head, one for all classes: a proposal network, and a refiner of its boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps, map_inputs, room_for
from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.boxes import iou_graph
from hdpm_core.two_stage.networks.blocks import Parameters
from hdpm_core.two_stage.networks.proposal_network import outputs_graph, proposals_graph
from hdpm_core.two_stage.networks.refiner import refined_graph
from hdpm_core.two_stage.projection import CHANNELS

_FEWEST_CANDIDATES = 40
_SECOND_OPINION = 0.7  # the weight of the refiner's log probability of a class
_ERROR_WEIGHT, _LEAST_ERROR, _USUAL_ERROR = 0.7, 0.02, 0.07


@dataclass(frozen=True, eq=False)
class Candidates:
    """What a box head finds in one view."""

    boxes: np.ndarray  # (n, 4) in fine cells, refined
    logits: np.ndarray  # (n, classes)
    steadiness: np.ndarray  # (n,) its IoU before and after refining, less for the expected error

    @staticmethod
    def found_by(head: Session, maps: FeatureMaps) -> "Candidates":
        """By a `BoxHead.session`."""
        with room_for(maps.tokens[..., 0].size):
            return Candidates(*head(**maps._asdict()))


@dataclass(frozen=True, eq=False)
class BoxHead:
    proposals: Parameters
    refiner: Parameters
    density: float  # how many candidates to keep for each token of an image

    def graph(
        self, tokens: Value, cells: Value, pixels: Value, gains: Sequence[np.ndarray], share: float = 1.0
    ) -> tuple[Value, Value, Value]:
        """From projected maps (bytes, as floats) to the fields of `Candidates`, or their best `share`."""
        count = (tokens.length(0) * tokens.length(1)).cast(np.float32) * self.density
        quota = count.Max(float(_FEWEST_CANDIDATES)).cast(np.int64)
        tokens, cells = tokens * gains[0], cells * gains[1]
        proposed, logits = proposals_graph(outputs_graph(self.proposals, tokens, cells), quota)
        if share < 1:
            best = (proposed.Shape(end=1).cast(np.float32) * share).Ceil().cast(np.int64)
            proposed, logits = proposed.Slice([0], best), logits.Slice([0], best)
        refined = refined_graph(self.refiner, tokens, cells, pixels, proposed)
        ious = iou_graph(refined.boxes, proposed)
        doubt = ((refined.errors + _LEAST_ERROR) / _USUAL_ERROR).Log()
        steadiness = (ious * ious.EyeLike()).ReduceSum([1], keepdims=0) - _ERROR_WEIGHT * doubt
        return refined.boxes, logits - _SECOND_OPINION * refined.logits.Neg().Softplus(), steadiness

    def session(self, gains: Sequence[np.ndarray], share: float = 1.0) -> Session:
        """From the fields of projected `FeatureMaps` to those of `Candidates`."""
        graph = Graph()
        tokens, cells, pixels = map_inputs(graph, CHANNELS)
        outputs = self.graph(tokens.cast(np.float32), cells.cast(np.float32), pixels, gains, share)
        return Session(graph, dict(zip(("boxes", "logits", "steadiness"), outputs, strict=True)))
