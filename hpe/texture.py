"""Local binary patterns."""

import numpy as np

_NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def lbp_codes(grey: np.ndarray) -> np.ndarray:
    """Wu 2015, appendix D.1: each inner pixel against its eight neighbours, as one byte."""
    height, width = len(grey) - 2, grey.shape[1] - 2
    around = np.array([grey[y : y + height, x : x + width] for y, x in _NEIGHBOURS])
    bits = (around >= grey[1:-1, 1:-1]).view(np.uint8)
    return np.einsum("b,byx->yx", 1 << np.arange(8, dtype=np.uint8), bits)
