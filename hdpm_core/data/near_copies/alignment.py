"""Laying one grey thumbnail over another. Every function takes stacks (pictures, side, side) of float32.

It is all NumPy, so that opening a dataset does not wait for OpenCV or Numba to load.
"""

from functools import cache

import numpy as np

FLIPS = ((1, 1), (1, -1), (-1, 1), (-1, -1))  # the direction of the rows and of the columns
_BLACK = _PLAIN = 4  # grey levels: the most that compression adds to a margin
_HOPELESS = 0.4  # a correlation that no warp raises to a match
_STRIPED = 0.15  # the ratio of the structure tensor's eigenvalues, below which pictures vary only one way
_ALONG_STRIPES = 0.5  # the correlation that they must then reach the other way
_LARGEST_SHIFT = 0.25  # of the side
_LARGEST_STRETCH = 0.35  # of any entry of the affine matrix


def blurred(pictures: np.ndarray, sigma: float) -> np.ndarray:
    kernel = _gaussian(pictures.shape[-1], sigma)
    return kernel @ pictures @ kernel.T


def detail(thumbnails: np.ndarray) -> np.ndarray:
    """Half-size pictures under local contrast normalisation, and exactly 0 in their margins.

    Lighting drops out, and one strong edge does not outvote the rest.
    """
    pictures, shown = _halved(thumbnails), _halved(margins(thumbnails)) == 0
    side = pictures.shape[-1]
    fine = (pictures - local_mean(pictures, shown, side / 12)) * shown
    energy = local_mean(fine**2, shown, side / 8)
    return fine / np.sqrt(energy + 0.1 * energy.mean((1, 2), keepdims=True) + 0.25)


def local_mean(pictures: np.ndarray, shown: np.ndarray, sigma: float) -> np.ndarray:
    return blurred(pictures * shown, sigma) / (blurred(shown.astype(np.float32), sigma) + 1e-6)


def margins(thumbnails: np.ndarray) -> np.ndarray:
    """Plain bars along the sides, the black that a shift or a turn leaves, and the pixels next to those."""
    found = np.zeros(thumbnails.shape, bool)
    black = thumbnails <= _BLACK
    for along, across in ((1, 2), (2, 1)):
        plain = black | (np.ptp(thumbnails, axis=across, keepdims=True) <= _PLAIN)
        found |= np.logical_and.accumulate(plain, along)
        found |= np.flip(np.logical_and.accumulate(np.flip(plain, along), along), along)
    found[:, [0, -1]] = found[:, :, [0, -1]] = True  # a bar under a pixel wide is only a darker line
    return blurred(found.astype(np.float32), 0.7) > 0.1


def flipped(pictures: np.ndarray, flips: np.ndarray) -> np.ndarray:
    """`flips` holds an index into FLIPS for each picture."""
    result = np.empty_like(pictures)
    for flip, (rows, columns) in enumerate(FLIPS):
        result[flips == flip] = pictures[flips == flip, ::rows, ::columns]
    return result


def aligned(
    fixed: np.ndarray, moving: np.ndarray, *, reject_stripes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How well each pair of `detail` pictures agrees, up to 1, and the flip and the warp that show it.

    Any straight stripe or edge can be laid over any other. A pair that is marked in `reject_stripes`, and
    agrees in nothing else, scores 0.
    """
    scores, flips, warps = _best_shifts(fixed, moving)
    hopeful = scores > _HOPELESS
    if hopeful.any():
        fixed, moving = fixed[hopeful], flipped(moving, flips)[hopeful]
        warps[hopeful] = refined(fixed, moving, warps[hopeful], steps=5)
        picture, inside = warped(moving, warps[hopeful])
        inside &= (fixed != 0) & (picture != 0)
        # A small patch agrees with something by chance, so it has to agree better.
        penalty = 0.5 * (0.5 - inside.mean((1, 2))).clip(0)
        scores[hopeful] = correlation(fixed * inside, picture * inside) - penalty
        if reject_stripes is not None:
            scores[hopeful] *= ~(reject_stripes[hopeful] & _share_only_stripes(fixed, picture, inside))
    return scores, flips, warps


def _share_only_stripes(first: np.ndarray, second: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Whether two aligned pictures are striped, and their derivatives along the stripes disagree."""
    valid = inside[:, 1:, 1:] & inside[:, :-1, 1:] & inside[:, 1:, :-1] & inside[:, :-1, :-1]
    one, other = (  # Roberts' cross, (pairs, 2, pixels)
        np.stack([p[:, 1:, 1:] - p[:, :-1, :-1], p[:, 1:, :-1] - p[:, :-1, 1:]], 1).reshape(len(p), 2, -1)
        * valid.reshape(len(p), 1, -1)
        for p in (first, second)
    )
    energies, directions = np.linalg.eigh(one @ one.mT + other @ other.mT)
    along = directions[:, :, :1].mT
    striped: np.ndarray = energies[:, 0] < _STRIPED * energies[:, 1]
    return striped & (correlation(along @ one, along @ other) < _ALONG_STRIPES)


def _best_shifts(fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The highest correlation over flips and whole-pixel shifts; that flip; and the shift as a warp."""
    count, side = moving.shape[:2]
    reach = round(_LARGEST_SHIFT * side)
    shifts = np.arange(-reach, reach + 1)
    # At this size a product with the Fourier matrix is several times quicker than an FFT.
    forward, backward = _fourier(side, reach)
    half = (side + reach) // 2 + 1
    twice = np.where(2 * np.arange(half) % (side + reach) == 0, 1, 2).astype(np.float32)
    landing = np.arange(side) + shifts[:, None]
    shared = ((landing >= 0) & (landing < side)).astype(np.float32)
    spectrum = (forward @ (fixed @ forward[:half].T)).conj() * twice
    fixed_energy, moving_energy = shared @ fixed**2 @ shared.T, shared[::-1] @ moving**2 @ shared[::-1].T
    scores = np.empty((count, len(FLIPS), len(shifts), len(shifts)), np.float32)
    for flip, (rows, columns) in enumerate(FLIPS):
        other = forward @ (moving[:, ::rows, ::columns] @ forward[:half].T)
        products = (backward @ (spectrum * other) @ backward[:, :half].T).real
        scores[:, flip] = products / np.sqrt(fixed_energy * moving_energy[:, ::rows, ::columns] + 1)
    flips, down, across = np.unravel_index(scores.reshape(count, -1).argmax(1), scores.shape[1:])
    warps = np.zeros((count, 2, 3), np.float32)
    warps[:, 0, 0] = warps[:, 1, 1] = 1
    warps[:, 0, 2], warps[:, 1, 2] = shifts[across] / side, shifts[down] / side
    return scores.max((1, 2, 3)), flips, warps


def refined(fixed: np.ndarray, moving: np.ndarray, warps: np.ndarray, steps: int) -> np.ndarray:
    """Affine warps after some steps of inverse compositional Lucas–Kanade. `fixed` may be a stack of one."""
    count, side = moving.shape[:2]
    down, across = (side * slope.reshape(len(fixed), 1, -1) for slope in np.gradient(fixed, axis=(1, 2)))
    jacobian = np.concatenate([across * _grid(side), down * _grid(side)], axis=1)
    inverse = np.linalg.inv(jacobian @ jacobian.mT + side**2 * np.eye(6, dtype=np.float32))
    for _ in range(steps):
        picture, inside = warped(moving, warps)
        error = ((picture - fixed) * (inside & (picture != 0) & (fixed != 0))).reshape(count, -1, 1)
        step = (inverse @ (jacobian @ error)).reshape(count, 2, 3)
        warps = warps - warps[:, :, :2] @ step
        warps[:, :, :2] = np.eye(2) + (warps[:, :, :2] - np.eye(2)).clip(-_LARGEST_STRETCH, _LARGEST_STRETCH)
        warps[:, :, 2] = warps[:, :, 2].clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)
    return warps


def warped(pictures: np.ndarray, warps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bilinear samples, and which of them fell inside. Warps act on shares of the side, from the centre."""
    count, side = pictures.shape[:2]
    places = (warps @ _grid(side)) * side + np.float32((side - 1) / 2)
    clipped = places.clip(0, side - 1.001)
    near = np.abs(places - clipped) < 0.5
    whole = np.floor(clipped)
    across, down = (clipped - whole).swapaxes(0, 1)
    at = (whole[:, 1] * side + whole[:, 0]).astype(np.intp) + side**2 * np.arange(count)[:, None]
    flat = pictures.ravel()
    top = flat[at] * (1 - across) + flat[1:][at] * across
    bottom = flat[side:][at] * (1 - across) + flat[side + 1 :][at] * across
    inside = near[:, 0] & near[:, 1]
    return (top + (bottom - top) * down).reshape(pictures.shape), inside.reshape(pictures.shape)


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum((1, 2)) / np.sqrt((first**2).sum((1, 2)) * (second**2).sum((1, 2)) + 1e-4)


def _halved(pictures: np.ndarray) -> np.ndarray:
    rows = pictures[:, ::2].astype(np.float32) + pictures[:, 1::2]
    return (rows[:, :, ::2] + rows[:, :, 1::2]) / 4


@cache
def _gaussian(side: int, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(side), np.arange(side)) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


@cache
def _grid(side: int) -> np.ndarray:
    """x, y and 1 for each pixel."""
    y, x = (np.mgrid[:side, :side].reshape(2, -1) + 0.5) / side - 0.5
    return np.stack([x, y, np.ones_like(x)]).astype(np.float32)


@cache
def _fourier(side: int, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """From a zero-padded line to its spectrum, and from a spectrum to the shifts within reach."""
    turns = 2j * np.pi * np.arange(side + reach) / (side + reach)
    forward = np.exp(-np.outer(turns, np.arange(side)))
    backward = np.exp(np.outer(np.arange(-reach, reach + 1), turns)) / (side + reach)
    return forward.astype(np.complex64), backward.astype(np.complex64)
