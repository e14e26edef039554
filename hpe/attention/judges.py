"""The judgements of who is a person: boosted trees, which `hpe train viewers` fits."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hpe import weights

Evidence = dict[str, float]
"""Measurements by name. One that is missing or NaN is unknown."""


@dataclass(frozen=True)
class Judge:
    """`nodes` are scikit-learn's, with a row for each tree."""

    names: np.ndarray
    nodes: np.ndarray

    def log_odds(self, cases: list[Evidence]) -> np.ndarray:
        values = np.array([[case.get(name, np.nan) for name in self.names] for case in cases])
        trees = np.arange(len(self.nodes))
        node = np.tile(self.nodes[:, 0], (len(cases), 1))
        while not node["is_leaf"].all():
            value = np.take_along_axis(values, node["feature_idx"], axis=1)
            left = np.where(
                np.isnan(value), node["missing_go_to_left"], value <= node["num_threshold"]
            )
            child = self.nodes[trees, np.where(left, node["left"], node["right"])]
            node = np.where(node["is_leaf"], node, child)
        return np.asarray(node["value"].sum(axis=1))


@cache
def shipped(name: str) -> Judge:
    arrays = weights.load(weights.locate(weights.VIEWERS))
    return Judge(arrays[f"{name}_names"], arrays[f"{name}_nodes"])
