"""Slow, obvious versions of the fast code, and pictures to try them on."""

import itertools
import math

import cv2
import numpy as np

from hdpm_core.classic.vsn.matching import CANDIDATES, FIRST_STEPS, STEP_HALVINGS, TOLERANCE


def texture(seed, height=140, width=200):
    """Smooth random blobs, in RGB."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 12, width // 12, 3), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def matches_under(pose, features, partner):
    shift_x, shift_y, angle, log_scale = pose
    turn = math.exp(log_scale) * complex(math.cos(angle), math.sin(angle))
    matched, taken = [], set()
    for point, descriptor in zip(features.points.tolist(), features.descriptors, strict=True):
        moved = complex(*point) * turn + complex(shift_x, shift_y)
        candidates = np.argsort(np.linalg.norm(partner.descriptors - descriptor, axis=1))[:CANDIDATES]
        free = [
            c for c in candidates if c not in taken and abs(complex(*partner.points[c]) - moved) <= TOLERANCE
        ]
        taken.update(free[:1])
        matched.append(bool(free))
    return matched


def best_matches(features, partner):
    pose = np.zeros(4)
    best = matches_under(pose, features, partner)
    for halving in range(STEP_HALVINGS + 1):
        moves = [sign * step / 2**halving for step in np.diag(FIRST_STEPS) for sign in (1, -1)]
        failures = 0
        for move in itertools.cycle(moves):
            while sum(trial := matches_under(pose + move, features, partner)) > sum(best):
                pose, best, failures = pose + move, trial, 0
            failures += 1
            if failures == len(moves):
                break
    return best
