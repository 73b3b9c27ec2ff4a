"""All that decides a model's detections, beside its weights.

A model's file holds its own copy, so a default can be tuned here without changing any stored model. A new
field needs its former value in `files.py`, or the models that lack it will not open. A number that
stands in a graph's own code is part of the file format: move it here before tuning it.
"""

from dataclasses import dataclass

from hdpm_core.backbones.backbone import Backbone
from hdpm_core.backbones.dinov2_resnet import Dinov2Resnet
from hdpm_core.backbones.mobilenet import MobileNet
from hdpm_core.backbones.weights import Weights


@dataclass(frozen=True)
class ScaleSpec:
    most_enlarged: float = 4.0


@dataclass(frozen=True)
class ProposalSpec:
    widths: tuple[int, int] = (128, 64)  # of the blocks on tokens, and of the one on cells
    dilations: tuple[int, ...] = (1, 2, 3)  # one for each block on tokens
    least_error: float = 0.01  # added to an edge's expected error, so that no cell outvotes all others
    voting_logit: float = -4.6  # from which a cell has a say
    likely_logit: float = -1.0  # twice as many proposals are kept as reach it
    nms_iou: float = 0.6  # also from which a cell votes on a proposal's edges
    fewest: int = 40  # proposals in an image


@dataclass(frozen=True)
class RefinerSpec:
    grid: int = 12  # cells along a side
    context: float = 0.25  # around the box, as a share of its sides
    token_channels: int = 128  # the strongest
    width: int = 64
    blocks: tuple[str, ...] = ("first", "second")
    pixel_stride: int = 3  # the box is cut from the image at so many pixels to a cell of the grid
    least_contrast: float = 6.0  # grey levels, so that a flat cut is not stretched into noise
    # What brings its inputs and outputs to about 0 ± 1.
    offset_unit: float = 0.1
    usual_log_error: float = -3.0
    usual_log_side: float = 2.0
    # How its outputs join the proposal's.
    class_weight: float = 0.7  # of its log probability of a class
    error_weight: float = 0.7  # of the log of its expected error, in a box's stability
    least_error: float = 0.02
    usual_error: float = 0.07


@dataclass(frozen=True)
class DpmSpec:
    # What a root sees of the tokens: cells along a side, channels and context. The second is the middle.
    root_grids: tuple[tuple[int, int, float], ...] = ((3, 192, 0.1), (1, 384, -0.1))
    # What the parts move over, of the fine cells.
    fine_grid: int = 8
    fine_channels: int = 48
    fine_context: float = 1 / 6
    part_side: int = 3


@dataclass(frozen=True)
class DecisionSpec:
    # What is left of a score that loses its box to a rival class, or to a better box of its own class. It is
    # under every trained threshold, and still ranks.
    suppressed: float = 0.1
    # A leaf has never seen most of its class, so it speaks for a box unless the root is this much surer.
    root_handicap: float = 1.5
    repeated: float = 0.5  # the share of the root's margin that a leaf's merely repeats
    lowest_confidence: float = 0.001


@dataclass(frozen=True)
class Architecture:
    backbone: Backbone = Dinov2Resnet()
    channels: tuple[int, int] = (384, 96)  # of tokens and of cells, after the PCA
    scale: ScaleSpec = ScaleSpec()
    proposals: ProposalSpec = ProposalSpec()
    refiner: RefinerSpec = RefinerSpec()
    dpm: DpmSpec = DpmSpec()
    decision: DecisionSpec = DecisionSpec()

    def __post_init__(self) -> None:
        """The kernels work in whole vectors, and check no bounds."""
        (tokens, cells), dpm = self.channels, self.dpm
        read = [(self.refiner.token_channels, tokens), (dpm.fine_channels, cells)]
        read += [(channels, tokens) for _, channels, _ in dpm.root_grids]
        read += zip(self.channels, self.backbone.channels, strict=True)
        if not all(0 < channels <= there and channels % 16 == 0 for channels, there in read):
            raise ValueError("channels must be multiples of 16, and no more than their map has")
        if any(width % 32 for width in (*self.proposals.widths, self.refiner.width)):
            raise ValueError("a network's width must be a multiple of 32")
        if not 0 < dpm.part_side <= dpm.fine_grid - 2:
            raise ValueError("the parts must have room to move")

    def weights(self, *, tuned: bool) -> tuple[Weights, ...]:
        """The pretrained networks of a model. A tuned one has MobileNet's, whatever its frozen backbone."""
        return tuple(dict.fromkeys(self.backbone.weights + (MobileNet.weights if tuned else ())))


# Its backbone is so quick that the work for each box would take most of the time.
FAST = Architecture(
    MobileNet(),
    channels=(128, 64),
    proposals=ProposalSpec(fewest=8),
    refiner=RefinerSpec(grid=10, pixel_stride=2),
    dpm=DpmSpec(((3, 128, 0.1), (1, 128, -0.1)), fine_grid=6, fine_channels=32, part_side=2),
)
