"""Finding labels that stand for "no result". Unlike measurements, they never confirm each other."""

import numpy as np

# The codes of instruments and old programs: nines, and negative sevens and eights.
_NINES = [float("9" * count + tail) for count in range(3, 16) for tail in ("", ".9", ".99")]
_CODES = [
    *_NINES,
    *np.negative(_NINES),
    *(-float(digit * count) for digit in "78" for count in range(3, 16)),
]
# A fill value, such as 1e30, is at least this large, and this many times as large as the rest.
_FILL_SIZE = 1000.0
# So many labels have it. Two may be a peak that a deterministic simulator has given twice.
_FILL_LABELS = 3
_FEWEST_OTHERS = 6


def missing_codes(y: np.ndarray) -> np.ndarray:
    """Return a mask shaped like y, of codes that are out of all proportion to the other labels."""
    codes, sizes = np.zeros(y.shape, dtype=bool), np.abs(y)
    for target in np.flatnonzero((np.isin(y, _CODES) | (sizes >= _FILL_SIZE)).any(axis=0)):
        labels = y[rows := ~np.isnan(y[:, target]), target]
        fills = _fill_values(labels)
        codes[rows, target] = fills | _written_codes(labels, ~fills)
    return codes


def _fill_values(labels: np.ndarray) -> np.ndarray:
    """Return a mask of the huge values that several labels share to the last digit."""
    _, value, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sizes = np.abs(labels)
    shared = (counts[value] >= _FILL_LABELS) & (sizes >= _FILL_SIZE)
    if not _enough(others := labels[~shared & ~np.isin(labels, _CODES)]):
        return np.zeros_like(shared)
    return np.asarray(shared & (sizes > _FILL_SIZE * np.abs(others).max()))


def _written_codes(labels: np.ndarray, believed: np.ndarray) -> np.ndarray:
    """Return a mask of the codes that lack the others' sign, or lie a whole range beyond them."""
    codes = np.isin(labels, _CODES)
    if not _enough(others := labels[believed & ~codes]):
        return np.zeros_like(codes)
    nearest = np.clip(labels, others.min(), others.max())
    return np.asarray(
        codes & ((np.abs(labels - nearest) > np.ptp(others)) | (labels * nearest <= 0))
    )


def _enough(others: np.ndarray) -> bool:
    """Say whether these labels show what is in proportion."""
    return len(others) >= _FEWEST_OTHERS and bool(np.ptp(others))
