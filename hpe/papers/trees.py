"""Decision trees as flat arrays, which need no pickle and descend many samples at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hpe.weights import Arrays

LEAF = 65_535

TestValue = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given equally long arrays of test numbers and samples, return each test's value on its sample."""


@dataclass(frozen=True)
class Trees:
    """Each tree's nodes in breadth-first order, one tree after another."""

    test: np.ndarray
    threshold: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    @classmethod
    def joined(cls, parts: "list[Trees]") -> "Trees":
        return Trees(
            *(
                np.concatenate([getattr(p, n) for p in parts])
                for n in ("test", "threshold", "sizes")
            )
        )

    def arrays(self) -> Arrays:
        return {
            "test": self.test,
            "threshold": self.threshold[self.test != LEAF],
            "sizes": self.sizes,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        threshold = np.zeros(len(arrays["test"]), arrays["threshold"].dtype)
        threshold[arrays["test"] != LEAF] = arrays["threshold"]
        return cls(arrays["test"], threshold, arrays["sizes"])

    @cached_property
    def roots(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def link(self) -> np.ndarray:
        """For an inner node, its left child. For a leaf, its number among all the trees' leaves."""
        inner = self.test != LEAF
        tree = np.repeat(np.arange(len(self)), self.sizes)
        return np.where(inner, 2 * inner.cumsum() - 1 + tree, (~inner).cumsum() - 1)

    def step(self, value: TestValue, nodes: np.ndarray, samples: np.ndarray) -> np.ndarray:
        return self.link[nodes] + (value(self.test[nodes], samples) > self.threshold[nodes])

    def leaves(self, value: TestValue, trees: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Return the leaf that each sample reaches in each tree, as trees by samples."""
        nodes = np.repeat(self.roots[trees], len(samples))
        owners = np.tile(samples, len(trees))
        moving = np.arange(len(nodes))
        while len(moving := moving[self.test[nodes[moving]] != LEAF]):
            nodes[moving] = self.step(value, nodes[moving], owners[moving])
        return self.link[nodes].reshape(len(trees), len(samples))
