"""Grow a decision tree by information gain. Both papers' forests are made of these."""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.random import Generator

from hpe.papers.trees import LEAF, Trees

THRESHOLDS = 25
SPLIT_SAMPLES = 600
"""A larger node chooses its test on this many of its samples."""


@dataclass(frozen=True)
class Tests:
    """A test reads `features_flat` at offsets from the index at which a sample starts.

    With one offset, the test is that value. With eight, they are the corners of two rectangles in
    an integral image, whose sums are multiplied by `weights` and subtracted.
    """

    features_flat: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of_columns(cls, features: np.ndarray) -> "Tests":
        offsets = np.arange(features.shape[1], dtype=np.uint32)[:, None]
        return cls(features.ravel(), offsets, np.ones((len(offsets), 2), np.float32))


def grow(
    rng: Generator,
    tests: Tests,
    starts: np.ndarray,
    labels: np.ndarray,
    *,
    candidates: int,
    max_depth: int,
    min_leaf: int,
) -> tuple[Trees, np.ndarray]:
    """Return a tree, and the leaf of each sample. The samples must come in random order."""
    arguments = (
        tests.features_flat,
        tests.offsets,
        tests.weights,
        starts.astype(np.uint64),
        labels.astype(np.uint8),
    )
    test, threshold, leaf = _grow(
        *arguments, candidates, max_depth, min_leaf, int(rng.integers(1 << 31))
    )
    return Trees(test, threshold, np.array([len(test)])), leaf


@numba.njit(inline="always")
def _value(
    features_flat: np.ndarray,
    start_index: np.uint64,
    offsets: np.ndarray,
    weights: np.ndarray,
    n: int,
) -> np.float32:
    if offsets.shape[1] == 1:
        return np.float32(features_flat[start_index + offsets[n, 0]])
    first = (
        features_flat[start_index + offsets[n, 0]]
        - features_flat[start_index + offsets[n, 1]]
        - features_flat[start_index + offsets[n, 2]]
        + features_flat[start_index + offsets[n, 3]]
    )
    second = (
        features_flat[start_index + offsets[n, 4]]
        - features_flat[start_index + offsets[n, 5]]
        - features_flat[start_index + offsets[n, 6]]
        + features_flat[start_index + offsets[n, 7]]
    )
    return (
        np.float32(np.uint16(first)) * weights[n, 0] - np.float32(np.uint16(second)) * weights[n, 1]
    )


@numba.njit(fastmath=True)
def _best_split(
    values: np.ndarray,
    labels: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
    n_log_n: np.ndarray,
    min_leaf: int,
) -> tuple[float, float]:
    """Liu 2016, equation 4: return the lowest entropy after a split, and its threshold."""
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    best, cut = 1e30, 0.0
    if high - low < 1:
        return best, cut
    bins = min(THRESHOLDS + 1, len(values) + 2)
    scale = np.float32((bins - 0.01) / (high - low))
    counts[:bins] = 0
    for n in range(len(values)):
        counts[int((values[n] - low) * scale), labels[n]] += 1
    before = 0
    for step in range(bins - 1):
        left, entropy = 0, 0.0
        for label in range(len(totals)):
            count = counts[step, label]
            counts[step + 1, label] += count
            left += count
            entropy -= n_log_n[count] + n_log_n[totals[label] - count]
        entropy += n_log_n[left] + n_log_n[len(values) - left]
        if entropy < best and left > before and min_leaf <= left <= len(values) - min_leaf:
            best, cut = entropy, low + (step + 1) / scale
        before = left
    return best, cut


@numba.njit
def _grow(
    features_flat: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    candidates: int,
    max_depth: int,
    min_leaf: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    np.random.seed(seed)
    size = len(starts)
    order, leaf = np.arange(size), np.zeros(size, np.int64)
    test, threshold = np.full(2 * size, LEAF, np.uint16), np.zeros(2 * size, np.int16)
    n_log_n = np.arange(SPLIT_SAMPLES + 1) * np.log(np.maximum(np.arange(SPLIT_SAMPLES + 1), 1))
    values = np.empty((candidates, SPLIT_SAMPLES), np.float32)
    nodes = [(0, size, 0)]
    node = leaves = 0
    while node < len(nodes):
        start, end, depth = nodes[node]
        subset = order[start : min(end, start + SPLIT_SAMPLES)]
        own, totals = _renumbered(labels[subset])
        middle = start
        if depth < max_depth and len(totals) > 1 and end - start >= 2 * min_leaf:
            tried = np.random.randint(0, len(offsets), candidates)
            corners, factors = offsets[tried], weights[tried]
            for n in range(len(subset)):
                start_index = starts[subset[n]]
                for candidate in range(candidates):
                    values[candidate, n] = _value(
                        features_flat, start_index, corners, factors, candidate
                    )
            counts = np.empty((THRESHOLDS + 1, len(totals)), np.int32)
            least, chosen = 1e30, -1
            for candidate in range(candidates):
                entropy, cut = _best_split(
                    values[candidate, : len(subset)], own, totals, counts, n_log_n, min_leaf
                )
                if entropy < least:
                    least, chosen, threshold[node] = entropy, candidate, np.floor(cut)
            if chosen >= 0:
                samples = order[start:end].copy()
                right = np.array(
                    [
                        _value(features_flat, starts[s], corners, factors, chosen) > threshold[node]
                        for s in samples
                    ]
                )
                middle = end - right.sum()
                order[start:middle], order[middle:end] = samples[~right], samples[right]
                test[node] = tried[chosen]
        if start < middle < end:
            nodes.append((start, middle, depth + 1))
            nodes.append((middle, end, depth + 1))
        else:
            test[node] = LEAF
            leaf[order[start:end]] = leaves
            leaves += 1
        node += 1
    return test[:node].copy(), threshold[:node].copy(), leaf


@numba.njit
def _renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number only the classes that a node has, since deep nodes have few; and count each."""
    totals = np.bincount(labels)
    return ((totals > 0).cumsum() - 1)[labels], totals[totals > 0]
