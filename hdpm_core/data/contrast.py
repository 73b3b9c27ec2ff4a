"""Samples of any depth as bytes: a photo as a viewer shows it, and measurements stretched over their range.

Files seldom say how many of their bits are in use, or what their floats mean, so the values decide.
"""

import numpy as np

_WHITES = (255, 1023, 4095, 16383, 65535)  # of the depths that sensors have
_FLOAT_OVERSHOOT = 0.1  # of white: resampling and sharpening leave floats a little outside their range
_NO_DATA = (-9999, -32767, -32768, -99999, -(2**31), 2**32 - 1)  # the customary marks
_LARGEST = 1e30  # beyond it lie only such marks, as float32's limits
_SAMPLE = 10_000  # values that are enough for a first look
_FENCE = 0.25  # of the range of the local medians: how far beyond it a pixel may lie and still count
_PATCH = 6
_QUIET_RESIDUAL = 3.7  # what `_noise` measures in white noise of standard deviation 1
_NOISE_SPAN = 40  # the least range in standard deviations of the noise, which is then some 6 grey levels


def to_bytes(samples: np.ndarray) -> np.ndarray:
    """(rows, columns, bands) of any real type as uint8, with one scale for all bands.

    Masked samples, NaNs and no-data marks have no say in the scale. NaNs come out black.
    """
    values = np.ma.getdata(samples)
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    kind, size = values.dtype.kind, values.dtype.itemsize
    values = values.astype(np.result_type(values.dtype, np.float32))
    valid = ~np.ma.getmaskarray(samples) & (np.abs(values) < _LARGEST)
    if kind != "u" or size > 2:
        valid &= ~np.isin(values, _NO_DATA)
    black, white = _window(values, valid, kind == "f", size) if valid.any() else (0.0, 1.0)
    values = (values.clip(black, white) - black) * (255 / (white - black))
    return np.nan_to_num(values, copy=False).round().astype(np.uint8)


def alpha_to_bytes(alpha: np.ndarray) -> np.ndarray:
    """Opacity is never stretched."""
    alpha = np.nan_to_num(alpha.astype(np.float32), posinf=0).clip(0)
    top = float(alpha.max())
    return (
        (alpha * (255 / next((white for white in (1, *_WHITES) if top <= white), top))).round().astype("u1")
    )


def _window(values: np.ndarray, valid: np.ndarray, floats: bool, size: int) -> tuple[float, float]:
    """The values that become black and white."""
    colour, known = values.shape[2] > 1, values[valid]
    # Bytes that were only converted go back as they were. Small counts of a 16-bit grey sensor are no bytes.
    for white in (1, 255, 65535) if floats else (255, 65535) if colour or size != 2 else (65535,):
        if _are_bytes(known[:_SAMPLE], white) and _are_bytes(known, white) and known.max() > white / 510:
            return 0, white
    valid = valid & ~_padding(values, known)
    low, high = _range(values, valid)
    slack = _FLOAT_OVERSHOOT * floats
    whites = (1, *_WHITES) if floats else _WHITES
    nominal = next((white for white in whites if -slack * white <= low and high <= (1 + slack) * white), None)
    # What fills much of its depth is a photo, and a flat picture has no range.
    if nominal and (high == low or high - low >= nominal / (4 if colour or nominal == _WHITES[-1] else 2)):
        return 0, nominal
    least = _NOISE_SPAN * max(_noise(values, valid), 0 if floats else 1)
    span = max(high - low, min(least, nominal or least)) or max(abs(low), 1)
    black = (low + high - span) / 2
    black = max(black, 0) if low >= 0 else black
    return black, black + span


def _are_bytes(known: np.ndarray, white: int) -> bool:
    levels = known * (255 / white)
    return bool(np.abs(levels - levels.round().clip(0, 255)).max() < 1e-3)


def _padding(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Where a mosaic's margin or a saturated patch holds the type's limit, far from all other values."""
    found = np.zeros(values.shape, bool)
    limits = (0, 32767, 65535)
    rest = known[~np.isin(known, limits)]
    if len(rest) > len(known) / 4 and (span := np.ptp(rest)) > 0:  # or the limit is the background
        for limit in limits:
            if max(rest.min() - limit, limit - rest.max()) > 2 * span:
                found |= values == limit
    return found


def _range(values: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    """Without hot and dead pixels or lines. A percentile would also drop the few objects of a large frame."""
    import cv2

    known = values[valid]
    if min(values.shape[:2]) > 2:
        middle = np.median(known[:: len(known) // _SAMPLE + 1])
        offsets = np.where(valid, values - middle, 0).astype(np.float32)
        medians = cv2.medianBlur(offsets, 3)[1:-1, 1:-1]
        low, high = medians.min(), medians.max()
        if high > low:  # or the lone pixels are all that there is to see
            offsets, margin = offsets[valid], _FENCE * (high - low)
            known = known[(offsets >= low - margin) & (offsets <= high + margin)]
    return float(known.min()), float(known.max())


def _noise(values: np.ndarray, valid: np.ndarray) -> float:
    """Its standard deviation by Immerkær's mask, in the quietest patches, since texture is not everywhere."""
    thinned = np.where(valid[::2, ::2], values[::2, ::2], np.nan)  # cameras smooth their noise a little
    residuals = np.abs(np.diff(np.diff(thinned, 2, axis=0), 2, axis=1))
    rows, columns = (side // _PATCH for side in residuals.shape[:2])
    patches = residuals[: rows * _PATCH, : columns * _PATCH]
    means = patches.reshape(rows, _PATCH, columns, _PATCH, values.shape[2]).mean(axis=(1, 3))
    means = means[np.isfinite(means)]
    return float(np.percentile(means, 10)) / _QUIET_RESIDUAL if len(means) else 0.0
