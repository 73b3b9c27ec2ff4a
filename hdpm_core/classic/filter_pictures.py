"""Two pictures of what each component of a node looks for."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import missing
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.box_regression import filter_boxes
from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.dpm.packing import pack
from hdpm_core.classic.dpm.training.ablation import SampleStatus
from hdpm_core.classic.dpm.training.examples import as_weights, window_examples
from hdpm_core.classic.dpm.training.latent import FITTED_IOU, best_windows
from hdpm_core.classic.features.hog import Hog
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.classic.files import read_backbone
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop_frame, read_image
from hdpm_core.model.tree import Sample

Pair = tuple[np.ndarray, np.ndarray]

_CELL_PIXELS = 16  # of a part's cell; a root's is twice that
_OUTLINE = 110
_DIMMEST = 0.12


def filter_pictures(
    dpm: Dpm,
    sample_log: np.ndarray,
    samples: Sequence[Sample],
    scale: ScanScale,
    run_folder: Path | None,
    monitor: Monitor,
) -> list[Pair]:
    """With HOG, the strokes of the root and of the parts.

    Pretrained channels cannot be drawn, so there it is the component's best example, as it is and lit by what
    each cell adds to its score. That needs the image and the network: without them there is no picture.
    """
    backbone = read_backbone(run_folder) if run_folder else Hog()
    if isinstance(backbone, Hog):
        return [_strokes(component) for component in dpm.components]
    if missing(backbone.weights):
        return []
    store = Store()
    kept = sample_log[sample_log["fate"] != SampleStatus.ABLATED]

    def draw(index: int) -> Pair | None:
        rows = kept[kept["component"] == index]
        if len(rows) == 0:
            return None
        best = rows[np.lexsort([rows["score"], rows["round"]])[-1]]
        return _lit_example(scale, samples[best["sample"]], dpm.components[index], backbone, store)

    return [pair for pair in monitor.map(draw, range(len(dpm.components))) if pair]


def _strokes(component: Component) -> Pair:
    root = _as_grey(_draw_strokes(component.root, 2 * _CELL_PIXELS))
    parts = np.zeros_like(root)
    if len(component.parts):
        pictures = _as_grey(np.array([_draw_strokes(part, _CELL_PIXELS) for part in component.parts]))
        pictures[:, [0, -1]] = pictures[:, :, [0, -1]] = _OUTLINE
        for picture, (x, y) in zip(pictures, component.anchors * _CELL_PIXELS, strict=True):
            parts[y : y + picture.shape[0], x : x + picture.shape[1]] = picture
    return root, parts


def _draw_strokes(weights: np.ndarray, cell_pixels: int) -> np.ndarray:
    """In each cell, a stroke along every edge orientation that a HOG filter rewards."""
    rewards = weights.clip(min=0)
    strengths = rewards[..., :9] + rewards[..., 9:18] + rewards[..., 18:27]
    y, x = np.mgrid[:cell_pixels, :cell_pixels] - (cell_pixels - 1) / 2
    angles = np.radians(20 * np.arange(9))[:, None, None]
    distance = np.abs(x * np.cos(angles) + y * np.sin(angles))
    strokes = (0.6 + cell_pixels / 24 - distance).clip(0, 1) * (np.hypot(x, y) <= cell_pixels / 2)
    drawn = (strengths[..., None, None] * strokes).max(axis=2)
    return drawn.transpose(0, 2, 1, 3).reshape(len(weights) * cell_pixels, -1)


def _as_grey(picture: np.ndarray) -> np.ndarray:
    white = max(float(np.percentile(picture, 99.8)), 1e-9)
    return (255 * (picture / white).clip(0, 1)).astype(np.uint8)


def _lit_example(
    scale: ScanScale, sample: Sample, component: Component, backbone: FeatureExtractor, store: Store
) -> Pair | None:
    try:
        image = read_image(sample.path, upright=sample.upright)
    except HdpmError:
        return None
    height, width = image.shape[:2]
    pyramid = backbone.pyramid(image, scale.of(width, height), backbone.levels_per_octave, store=store)
    window = best_windows(pyramid, pack(Dpm((component,)), backbone), np.array(sample.box), FITTED_IOU)
    if len(window) == 0:
        return None
    terms = (
        window_examples(window, component, pyramid, backbone).cells[0] * as_weights(component, backbone).cells
    )
    evidence = terms[: component.root.size].reshape(component.root.shape)[..., :-1].sum(axis=2)
    evidence = evidence[:, ::-1] if window["mirrored"][0] else evidence

    root = Box(*filter_boxes(window, component, pyramid)[0, 0])
    x0, y0, x1, y1 = map(int, crop_frame(root, 0, width, height))
    zoom = 2 * _CELL_PIXELS * component.shape[0] / root.height
    size = max(1, round((x1 - x0) * zoom)), max(1, round((y1 - y0) * zoom))
    photo = cv2.resize(image[y0:y1, x0:x1], size, interpolation=cv2.INTER_AREA)
    rows, columns = (
        np.mgrid[: size[1], : size[0]] + np.reshape([y0 - root.y0, x0 - root.x0], (2, 1, 1)) * zoom
    )
    across, down = ((pixels / (2 * _CELL_PIXELS) - 0.5).astype(np.float32) for pixels in (columns, rows))
    light = cv2.remap(evidence, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    light = np.interp(light, np.percentile(evidence, (30, 95)).clip(min=(0, 1e-9)), (_DIMMEST, 1))
    return photo, (photo * light[..., None]).astype(np.uint8)
