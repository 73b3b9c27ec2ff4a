"""The default detector's box head, one for all classes: a proposal network, and a refiner of its boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps, map_inputs, room_for
from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.boxes import iou_graph
from hdpm_core.two_stage.architecture import Architecture
from hdpm_core.two_stage.networks.blocks import Parameters
from hdpm_core.two_stage.networks.proposal_network import ProposalNetwork
from hdpm_core.two_stage.networks.refiner import Refined, Refiner


@dataclass(frozen=True, eq=False)
class Candidates:
    """What a box head finds in one view."""

    boxes: np.ndarray  # (n, 4) in fine cells, refined
    logits: np.ndarray  # (n, classes)
    stability: np.ndarray  # (n,) a box's IoU before and after refining, less for its expected error

    @staticmethod
    def found_by(head: Session, maps: FeatureMaps) -> "Candidates":
        """By a `BoxHead.session`."""
        with room_for(maps.tokens[..., 0].size):
            return Candidates(*head(**maps._asdict()))


@dataclass(frozen=True, eq=False)
class BoxHead:
    """Its graphs take projected maps as bytes, and `gains` (channels,) that turn each into features."""

    architecture: Architecture
    proposals: ProposalNetwork
    refiner: Refiner
    density: float = 0.0  # how many candidates to keep for each token of an image

    @staticmethod
    def new(architecture: Architecture, class_count: int, rngs: Sequence[np.random.Generator]) -> "BoxHead":
        """With random weights, from a generator for each network."""
        return BoxHead(
            architecture,
            ProposalNetwork.new(architecture.proposals, architecture.channels, class_count, rngs[0]),
            Refiner.new(architecture.refiner, architecture.channels, class_count, rngs[1]),
        )

    @property
    def parameters(self) -> dict[str, Parameters]:
        """By network."""
        return {"proposals": self.proposals.parameters, "refiner": self.refiner.parameters}

    def draw_towards(self, other: "BoxHead", share: float) -> None:
        """Its weights move by that share of the way, in place. One must have been trained from the other."""
        for network, parameters in self.parameters.items():
            for name, array in parameters.items():
                array += share * (other.parameters[network][name] - array)

    def graph(
        self, tokens: Value, cells: Value, pixels: Value, gains: Sequence[np.ndarray], share: float = 1.0
    ) -> tuple[Value, Value, Value]:
        """From the maps' bytes, as floats, to the fields of `Candidates`, or their best `share`."""
        spec, count = self.refiner.spec, (tokens.length(0) * tokens.length(1)).cast(np.float32) * self.density
        quota = count.Max(float(self.proposals.spec.fewest)).cast(np.int64)
        tokens, cells = tokens * gains[0], cells * gains[1]
        proposed, logits = self.proposals.proposals_graph(self.proposals.outputs_graph(tokens, cells), quota)
        if share < 1:
            best = (proposed.Shape(end=1).cast(np.float32) * share).Ceil().cast(np.int64)
            proposed, logits = proposed.Slice([0], best), logits.Slice([0], best)
        refined = self._refined(tokens, cells, pixels, proposed)
        uncertainty = ((refined.errors + spec.least_error) / spec.usual_error).Log()
        stability = (
            iou_graph(refined.boxes, proposed, paired=True).Squeeze([1]) - spec.error_weight * uncertainty
        )
        either, joint = tokens.graph.if_refined, logits - spec.class_weight * refined.logits.Neg().Softplus()
        return either(refined.boxes, proposed), either(joint, logits), stability

    def session(self, gains: Sequence[np.ndarray], share: float = 1.0) -> Session:
        """From the fields of `FeatureMaps` to those of `Candidates`."""
        graph = Graph()
        tokens, cells, pixels = map_inputs(graph, self.architecture.channels)
        outputs = self.graph(tokens.cast(np.float32), cells.cast(np.float32), pixels, gains, share)
        return Session(graph, dict(zip(("boxes", "logits", "stability"), outputs, strict=True)))

    def refiner_session(self, gains: Sequence[np.ndarray]) -> Session:
        """From the fields of `FeatureMaps`, and `rois` (n, 4), to those of `Refined`."""
        graph = Graph()
        *maps, pixels = map_inputs(graph, self.architecture.channels)
        tokens, cells = (values.cast(np.float32) * gain for values, gain in zip(maps, gains, strict=True))
        rois = graph.input("rois", np.float32, ["n", 4])
        return Session(graph, self._refined(tokens, cells, pixels, rois)._asdict())

    def _refined(self, tokens: Value, cells: Value, pixels: Value, boxes: Value) -> Refined:
        return self.refiner.graph(tokens, cells, pixels, self.architecture.backbone.strides[1], boxes)
