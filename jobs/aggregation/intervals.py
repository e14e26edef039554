"""Sets of time, measured exactly however their edges fall."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpe.runs import runs


@dataclass(frozen=True)
class Intervals:
    edges_s: np.ndarray
    """Rows of start and end, in order and apart."""

    @classmethod
    def of_samples(cls, sample_edges_s: np.ndarray, flags: np.ndarray) -> "Intervals":
        return cls(sample_edges_s[runs(flags)])

    @cached_property
    def _elapsed_s(self) -> np.ndarray:
        lengths = np.diff(self.edges_s, axis=1)[:, 0]
        total = lengths.cumsum()
        return np.column_stack([total - lengths, total]).ravel()

    def within(self, from_s: np.ndarray, to_s: np.ndarray) -> np.ndarray:
        """Return the seconds that lie in each interval."""
        if not len(self.edges_s):
            return np.zeros(np.shape(from_s))
        low, high = (np.interp(t, self.edges_s.ravel(), self._elapsed_s) for t in (from_s, to_s))
        return np.maximum(high - low, 0)

    def longest(self, from_s: np.ndarray, to_s: np.ndarray) -> np.ndarray:
        """Return the longest unbroken part in each interval."""
        firsts = np.searchsorted(self.edges_s[:, 1], from_s)
        ends = np.searchsorted(self.edges_s[:, 0], to_s)
        return np.array(
            [
                np.diff(self.edges_s[first:end].clip(low, high)).max(initial=0)
                for first, end, low, high in zip(firsts, ends, from_s, to_s, strict=True)
            ]
        )

    def holds(self, t_s: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges_s.ravel(), t_s, side="right") % 2 == 1
