"""How the default detector is trained. A benchmark varies it through the settings:

>>> Settings(optimiser=OptimiserRecipe(weight_decay=0.1), schedule=Schedule(step_scale=2))  # doctest: +SKIP
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from hdpm_core.backbones.catalogue import BACKBONES
from hdpm_core.backbones.dinov2_resnet import Dinov2Resnet
from hdpm_core.backbones.weights import SAM, Weights
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.settings import Recipe
from hdpm_core.two_stage.architecture import FAST, Architecture

HISTORY_FILE = "head-history.zip"


@dataclass(frozen=True)
class DataRecipe:
    stride: int = 14  # the pixels below are for tokens of this size, and grow with the backbone's
    # An image is resized until its smaller objects span so many pixels, but to no more than that side. The
    # later pairs give more of the backbone's time only to objects that need it more.
    pixels_and_sides: tuple[tuple[int, int], ...] = ((38, 476), (32, 1066), (14, 1792))
    smallest_side: int = 336
    # Pictures of a longer side are cut into tiles, if the last of those pairs cannot be met.
    tiled_above: int = 2688
    objects_across_tile: int = 40
    least_tile: int = 1024
    scale_slack: float = 1.25  # a warm start's side stays while the boxes call for one within this factor
    # Up to so many tokens in all, the backbone sees each image in so many views.
    views: tuple[tuple[int, int], ...] = ((15_000, 4), (40_000, 3), (160_000, 2))
    view_zooms: tuple[tuple[float, float], ...] = ((1.15, 1.55), (1.05, 1.25), (0.7, 0.95))  # after the first
    # If there are `views`, an image is also seen from afar, unless most of its objects would span less.
    far_zoom: tuple[float, float] = (0.42, 0.6)
    least_far_side: int = 10
    close_up: int = 120  # an image whose boxes all span so many pixels is zoomed out in every second view
    zoom_out: tuple[float, float] = (0.4, 0.75)
    always_zoomed_out: int = 40_000  # up to so many tokens in all, also if there is otherwise one view
    folds: int = 4
    # In tokens of all images, each of which takes some 1.4 kB.
    most_mirrored: int = 750_000  # with more, training seldom sees an image twice
    most_in_memory: int = 1_000_000  # more are kept on disk
    most_tokens: int = 15_000_000  # of the images with boxes
    # Images with none fill up to this, and add at least that share of the others' tokens.
    room_for_empty: tuple[int, float] = (1_500_000, 0.25)
    # So many more of them are searched, and those whose false detections reach the logit add up to so many.
    searched_empty_tokens: int = 2_000_000
    fooling_logit: float = -3.0
    hard_tokens: int = 400_000
    most_boxes: int = 15_000  # the trees and the audit hold theirs in memory


@dataclass(frozen=True)
class Schedule:
    """Pairs are steps of the proposal network and of the refiner."""

    usual_steps: tuple[int, int] = (750, 840)  # for 100,000 tokens, and for 1,000 boxes
    fewest_usual_steps: tuple[int, int] = (350, 450)
    step_scale: float = 1.0  # the share of those steps that is taken
    fixed_steps: tuple[int, ...] = ()  # a pair that holds whatever the data
    fold_step_scale: float = 0.25  # for the heads that only judge the other half of the images
    # Training again. The share of the images that are new or changed is added to the steps' scale.
    further_step_scale: float = 0.08
    further_lr_scale: float = 0.4  # a few steps could not settle from the full rates
    most_stale: float = 0.15  # of the images may change before the folds' heads must learn again


@dataclass(frozen=True)
class OptimiserRecipe:
    muon_lr: float = 0.005
    adam_lr: float = 0.004
    weight_decay: float = 0.4
    warm_up: int = 20  # steps, or an eighth of a short run
    cool_down: float = 0.7  # the last share of the steps, over which the rates fall to zero


@dataclass(frozen=True)
class ProposalRecipe:
    batch: int = 4  # crops
    crop_side: int = 16  # tokens
    on_objects: float = 0.6  # the share of crops that are placed on an object
    pasted: float = 0.8  # the share of crops that get an object from another image
    pasted_margin: float = 1.5  # cells around it
    dropout: float = 0.3  # of the maps' channels
    zoom: float = 0.3  # the most, as a logarithm, by which half of the crops are resampled
    plain_end: float = 0.15  # of the steps, since resampled and pasted maps are not quite like real ones
    centre_spread: float = 0.5  # of a box's half side: a cell's weight falls off as a Gaussian
    size_balance: float = 0.6  # at 1, all objects would weigh the same, however many cells they have
    box_weight: float = 3.0  # these two weigh their losses against that of the classes
    uncertainty_weight: float = 0.1


@dataclass(frozen=True)
class RefinerRecipe:
    batch: int = 32  # boxes
    jitter: float = 0.12  # of an edge, as a share of the side: about as far as proposals are off
    dropout: float = 0.3
    huber: float = 0.02  # the loss of an edge is quadratic within this, and linear beyond
    usual_error: float = 0.05
    least_error: float = 0.005
    uncertainty_weight: float = 0.02  # these two weigh their losses against that of the box
    class_weight: float = 0.1
    class_targets: tuple[float, float] = (0.005, 0.955)  # for wrong and right, since labels may be wrong too


@dataclass(frozen=True)
class SelfTrainingRecipe:
    """Going on from detections in unlabelled images. A second round gained nothing."""

    teacher: str = ""  # the features of a model that is trained to detect in them, if not this one
    most_labelled: int = 20  # images with boxes
    unlabelled: tuple[int, int] = (8, 64)  # the fewest images that are worth it, and the most that are taken
    doubt: float = 0.43  # from this share of its threshold, a detection is no background
    least_found: float = 0.5  # of a class's expected boxes, or the images give it no background at all
    sam_weight: float = 0.6  # of the way to SAM's box
    least_side: float = 0.03  # of the image's, for SAM to make out an object's edges
    most_tightened: int = 16  # boxes of an image
    labelled_share: float = 0.3  # of the draws
    steps: tuple[int, int] = (250, 300)
    lr_scale: float = 0.7
    undone: float = 0.3  # the share of the way back, at the end. It forgets less of what the labels taught

    def sam_sees(self, box: Box, image: ImageRecord) -> bool:
        return box.area >= self.least_side**2 * image.width * image.height


@dataclass(frozen=True)
class TuningRecipe:
    """Fine-tuning MobileNet with the box head. The losses are those of the two recipes above."""

    usual_steps: int = 0  # for 150 images. With none, the backbone stays frozen
    undone: float = 0.0  # the share of the way back to the start, at the end. See WiSE-FT (Wortsman et al.)
    batch: int = 4  # canvases
    canvas_side: int = 28  # tokens; an even number
    tile_sides: tuple[float, float] = (0.35, 1.2)  # as shares of that
    # Tiles and canvases grow to so many times their object. If they fitted it snugly, the network would take
    # a large object's edges from theirs, and draw it too large in a whole image.
    room: tuple[float, float] = (1.15, 2.5)
    largest_canvas: int = 48
    on_objects: float = 0.7  # the share of tiles that are placed on an object
    least_visible: float = 0.45  # of a box that a tile cuts, or it is ignored
    # These three are logarithms: the least, the usual and the most, and then the most either way.
    zoom: tuple[float, float, float] = (-0.6, 0.0, 0.5)
    aspect: float = 0.1
    colour: tuple[float, ...] = (0.3, 0.25, 0.4, 0.06)  # brightness, contrast, saturation, each channel
    plain_end: float = 0.2  # of the steps, in which those have only `plain_strength`
    plain_strength: float = 0.3
    dropout: float = 0.1
    refiner_boxes: int = 16  # on each canvas
    refiner_weight: float = 4.0  # of its gradient in the backbone, against the proposal network's
    optimiser: OptimiserRecipe = OptimiserRecipe(0.008, 0.003, weight_decay=0.05, warm_up=40)
    head_optimiser: OptimiserRecipe = OptimiserRecipe(0.003, 0.002, weight_decay=0.2, warm_up=40)

    def steps(self, images: int) -> int:
        return round(self.usual_steps * math.sqrt(images / 150))


@dataclass(frozen=True)
class TreeRecipe:
    searched_tokens: int = 10**9  # at most, for candidates. Validation needs all the images
    positive_iou: float = 0.65
    negative_iou: float = 0.45
    most_positives: int = 2400
    negatives_per_positive: int = 4
    negatives: tuple[int, int] = (600, 3000)  # so that the time follows the boxes, and not the classes
    cost: float = 0.3  # the SVM's C
    child_positive_cost: float = 2.0  # times that: a child's few examples must be able to move it
    inherited: float = 0.5  # of its parent's weights: a child is pulled towards that
    hard_margin: float = -1.2  # a child meets only the negatives that its parent scores above this
    boxes_per_leaf: int = 20
    most_leaves: int = 27
    branching: int = 4
    fewest_to_train: int = 6  # boxes of a node
    tail_misses: float = 0.4  # the share of a leaf that the root must miss, for the leaf to join the tail
    largest_tail: float = 1 / 3
    tolerated_loss: float = (
        0.1  # points of AP. A leaf adds less than can be measured, so it need only not harm
    )


@dataclass(frozen=True)
class CalibrationRecipe:
    """Gaussian priors, each as a mean and a precision, and what follows the fit."""

    slopes: tuple[float, ...] = (1.2, 2.0, 1.5, 0.8, -4.5)  # for each `decision.Term`
    slope_precisions: tuple[float, ...] = (10.0, 1.0, 4.0, 10.0, 0.5)
    intercept: float = -0.7
    intercept_precision: float = 1.0
    class_precision: float = 4.0  # of a class's intercept about the common one
    leaf_precision: float = 8.0  # of a leaf's about its class's
    # Of its fitted slope. The final box head knows much that the folds' weaker heads needed the root for.
    root_share: float = 0.5
    # A tuned network is surer than the folds' frozen heads. Platt's slope and intercept undo that, as fitted
    # on held-out images after so many `TuningRecipe.usual_steps`. A shorter tuning gets its share of them.
    after_tuning: tuple[float, float] = (0.6, -1.1)
    full_tuning: int = 1700
    nms_ious: tuple[float, float] = (0.5, 0.7)  # within these, it follows how the labels overlap
    threshold: float = 0.35
    threshold_boxes: int = 30  # the usual threshold counts as much as this many boxes


@dataclass(frozen=True)
class TwoStageRecipe(Recipe):
    detector: ClassVar[str] = "two_stage"
    fewest_boxes: ClassVar[int] = 1

    architecture: Architecture = Architecture()
    data: DataRecipe = DataRecipe()
    schedule: Schedule = Schedule()
    optimiser: OptimiserRecipe = OptimiserRecipe()
    proposals: ProposalRecipe = ProposalRecipe()
    refiner: RefinerRecipe = RefinerRecipe()
    self_training: SelfTrainingRecipe = SelfTrainingRecipe()
    tuning: TuningRecipe = TuningRecipe()
    trees: TreeRecipe = TreeRecipe()
    calibration: CalibrationRecipe = CalibrationRecipe()
    # An update while the user labels. Its model is never scored, so it holds nothing out, and it goes on from
    # the warm start whatever that has seen.
    live: bool = False

    @property
    def tunes(self) -> bool:
        return self.tuning.usual_steps > 0

    def suits(self, features: str) -> bool:
        return features == self.architecture.backbone.name

    def unlabelled_wanted(self, boxed: Sequence[ImageRecord]) -> tuple[int, int]:
        """The gain comes from SAM's outlines, so there is none if most objects are too small for it."""
        recipe = self.self_training
        if not 0 < len(boxed) <= recipe.most_labelled:
            return 0, 0
        clear = [recipe.sam_sees(label.box, image) for image in boxed for label in image.labels]
        return recipe.unlabelled if 2 * sum(clear) >= len(clear) else (0, 0)

    @property
    def unlabelled_weights(self) -> tuple[Weights, ...]:
        teacher = self.self_training.teacher
        return SAM, *(BACKBONES[teacher].weights if teacher else ())


PRESETS = {
    "standard": TwoStageRecipe(),
    "quick": TwoStageRecipe(data=DataRecipe(views=()), schedule=Schedule(step_scale=0.4)),
    # More views and steps for the frozen head gained a point on held-out images. A longer tuning did not.
    # A smallest side of 476 with a deeper head gained about one more, but doubled the time to detect.
    "thorough": TwoStageRecipe(
        data=DataRecipe(views=((200_000, 4), (500_000, 2)), most_in_memory=250_000),
        schedule=Schedule(usual_steps=(1500, 1680), fewest_usual_steps=(700, 900), fold_step_scale=0.125),
        tuning=TuningRecipe(usual_steps=900, undone=0.45),
    ),
    # Someone waits for each update. Three times the steps, or a larger input, saved them next to no actions.
    "live": TwoStageRecipe(
        data=DataRecipe(pixels_and_sides=((38, 476), (20, 672), (9, 1792)), views=(), tiled_above=10**9),
        schedule=Schedule(fixed_steps=(60, 70)),
        trees=TreeRecipe(searched_tokens=12_000),
        live=True,
    ),
}


_FAST_DATA = DataRecipe(
    stride=16,
    pixels_and_sides=((36, 768), (15, 832)),
    smallest_side=352,
    views=(),
    searched_empty_tokens=10_000_000,
)
# What a backbone changes in the presets. One that is not listed takes them as they are.
_BY_BACKBONE: dict[str, dict[str, dict[str, Any]]] = {
    FAST.backbone.name: {
        preset: {
            "architecture": FAST,
            "data": _FAST_DATA,
            "schedule": PRESETS[preset].schedule if preset != "thorough" else Schedule(),
            "self_training": SelfTrainingRecipe(teacher=Dinov2Resnet.name),
            "tuning": TuningRecipe(usual_steps=steps),
        }
        for preset, steps in {"quick": 220, "standard": 1700, "thorough": 4500, "live": 0}.items()
    }
}


def preset_recipe(preset: str, features: str) -> TwoStageRecipe:
    preset = preset if preset in PRESETS else "standard"
    if features in _BY_BACKBONE:
        return replace(PRESETS[preset], **_BY_BACKBONE[features][preset])
    return replace(PRESETS[preset], architecture=Architecture(BACKBONES[features]))
