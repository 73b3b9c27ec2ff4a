"""Slow, obvious versions of the feature kernels."""

import math

import numpy as np


def slow_shrink(planes, rows, columns):
    def shares(source, target):
        edges = np.arange(target + 1) * source / target
        pixels = np.arange(source)
        covered = np.minimum(edges[1:, None], pixels + 1) - np.maximum(edges[:-1, None], pixels)
        return covered.clip(min=0) * target / source

    return shares(planes.shape[1], rows) @ planes @ shares(planes.shape[2], columns).T


def slow_hog(image, cell):
    image = image.astype(float)
    height, width, _ = image.shape
    rows, columns = int(height / cell + 0.5), int(width / cell + 0.5)
    histograms = np.zeros((rows + 2, columns + 2, 18))
    angles = np.radians(20 * np.arange(18))
    directions = np.column_stack([np.cos(angles), np.sin(angles)]).round(4)
    for y in range(1, rows * cell - 1):
        for x in range(1, columns * cell - 1):
            row, column = min(y, height - 2), min(x, width - 2)
            dx = image[row, column + 1] - image[row, column - 1]
            dy = image[row + 1, column] - image[row - 1, column]
            channel = (dx**2 + dy**2).argmax()
            direction = (directions @ (dx[channel], dy[channel])).argmax()
            down, top = math.modf((y + 0.5) / cell + 0.5)
            right, left = math.modf((x + 0.5) / cell + 0.5)
            votes = np.outer([1 - down, down], [1 - right, right]) * math.hypot(dx[channel], dy[channel])
            histograms[int(top) : int(top) + 2, int(left) : int(left) + 2, direction] += votes

    signed = histograms[1:-1, 1:-1]
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = (unsigned**2).sum(axis=2)
    features = np.zeros((rows - 2, columns - 2, 32))
    for y, x in np.ndindex(features.shape[:2]):
        for block, (top, left) in enumerate([(y + 1, x + 1), (y, x + 1), (y + 1, x), (y, x)]):
            factor = 1 / math.sqrt(energy[top : top + 2, left : left + 2].sum() + 1e-4)
            capped = np.minimum(signed[y + 1, x + 1] * factor, 0.2)
            features[y, x, :18] += capped / 2
            features[y, x, 18:27] += np.minimum(unsigned[y + 1, x + 1] * factor, 0.2) / 2
            features[y, x, 27 + block] = 0.2357 * capped.sum()
    return features
