"""The fitted judgements: boosted trees, which `hpe train viewers` and `hpe train smears` make."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hpe import weights

Cases = dict[str, np.ndarray | float]
"""Measurements by name, each for every case or one for all. What is missing or NaN is unknown."""
Evidence = dict[str, float]
"""The same for a single case."""
_CASES_AT_ONCE = 1000


def table(cases: Cases, names: list[str]) -> np.ndarray:
    """Return a row for each case, and a column for each name."""
    shape = np.broadcast_shapes((1,), *map(np.shape, cases.values()))
    return np.column_stack([np.broadcast_to(cases.get(name, np.nan), shape) for name in names])


def stacked(cases: list[Evidence]) -> Cases:
    names = {name for case in cases for name in case}
    return {name: np.array([case.get(name, np.nan) for case in cases]) for name in names}


@dataclass(frozen=True)
class Judge:
    """`nodes` are scikit-learn's, with a row for each tree."""

    names: np.ndarray
    nodes: np.ndarray

    def log_odds(self, cases: Cases) -> np.ndarray:
        values = table(cases, self.names.tolist())
        # An evening's cases are many, and most repeat the one before.
        is_new = np.diff(np.nan_to_num(values, nan=np.pi), axis=0, prepend=np.nan).any(axis=1)
        batches = np.array_split(values[is_new], 1 + is_new.sum() // _CASES_AT_ONCE)
        return np.concatenate([self._summed(batch) for batch in batches])[is_new.cumsum() - 1]

    def _summed(self, values: np.ndarray) -> np.ndarray:
        trees = np.arange(len(self.nodes))
        node = np.tile(self.nodes[:, 0], (len(values), 1))
        while not node["is_leaf"].all():
            value = np.take_along_axis(values, node["feature_idx"], axis=1)
            left = np.where(
                np.isnan(value), node["missing_go_to_left"], value <= node["num_threshold"]
            )
            child = self.nodes[trees, np.where(left, node["left"], node["right"])]
            node = np.where(node["is_leaf"], node, child)
        return np.asarray(node["value"].sum(axis=1))


@cache
def shipped(name: str, file: str = weights.VIEWERS) -> Judge:
    arrays = weights.load(weights.locate(file))
    return Judge(arrays[f"{name}_names"], arrays[f"{name}_nodes"])


def likeliest_path(odds: np.ndarray, switch_cost: np.ndarray | float) -> np.ndarray:
    """Viterbi's algorithm. With two states, only the lead of one over the other is carried."""
    leads, lead, switch_cost = [], 0.0, np.broadcast_to(switch_cost, len(odds))
    for gain, cost in zip(odds.tolist(), switch_cost.tolist(), strict=True):
        lead = min(max(lead, -cost), cost) + gain
        leads.append(lead)
    state, path = lead > 0, []
    for lead, cost in zip(leads[::-1], [0.0, *switch_cost[:0:-1].tolist()], strict=True):
        state = lead > 0 if abs(lead) > cost else state
        path.append(state)
    return np.array(path[::-1], bool)
