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
    depth_first: bool = False,
) -> tuple[Trees, np.ndarray]:
    """Return a tree, and the leaf of each sample. The samples must come in random order.

    `depth_first` changes only the order of the work. It keeps a node's samples in the processor's
    cache for its children, which pays when tests read far-apart memory.
    """
    arguments = (
        tests.features_flat,
        tests.offsets,
        tests.weights,
        starts.astype(np.uint64),
        labels.astype(np.uint8),
    )
    test, threshold, spans, node_of_sample = _grow(
        *arguments, candidates, max_depth, min_leaf, depth_first, int(rng.integers(1 << 31))
    )
    breadth_first = np.lexsort((spans[:, 0], spans[:, 2]))
    test, threshold = test[breadth_first], threshold[breadth_first]
    leaf_of_node = np.empty(len(test), int)
    leaf_of_node[breadth_first] = (test == LEAF).cumsum() - 1
    return Trees(test, threshold, np.array([len(test)])), leaf_of_node[node_of_sample]


def leaves_reached(tests: Tests, trees: Trees, tree: int, starts: np.ndarray) -> np.ndarray:
    """Return what `Trees.leaves` does for one tree, several times faster. `starts` has rows."""
    nodes = _descend(
        tests.features_flat,
        tests.offsets,
        tests.weights,
        starts.astype(np.uint64),
        trees.test,
        trees.threshold,
        trees.link,
        trees.roots[tree],
    )
    return trees.link[nodes]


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


@numba.njit
def _descend(
    features_flat: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    test: np.ndarray,
    threshold: np.ndarray,
    link: np.ndarray,
    root: int,
) -> np.ndarray:
    nodes = np.full(starts.shape, root)
    for row in range(len(starts)):
        # A row's samples descend a level at a time, so that their waits for memory overlap.
        moving = np.arange(starts.shape[1])
        count = len(moving) if test[root] != LEAF else 0
        while count:
            left = 0
            for sample in moving[:count]:
                node = nodes[row, sample]
                value = _value(features_flat, starts[row, sample], offsets, weights, test[node])
                nodes[row, sample] = node = link[node] + (value > threshold[node])
                moving[left] = sample
                left += test[node] != LEAF
            count = left
    return nodes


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
    depth_first: bool,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each node's test, threshold and (start, end, depth); and each sample's last node."""
    np.random.seed(seed)
    size = len(starts)
    order, node_of_sample = np.arange(size), np.zeros(size, np.int64)
    test, threshold = np.full(2 * size, LEAF, np.uint16), np.zeros(2 * size, np.int16)
    n_log_n = np.arange(SPLIT_SAMPLES + 1) * np.log(np.maximum(np.arange(SPLIT_SAMPLES + 1), 1))
    values = np.empty((candidates, SPLIT_SAMPLES), np.float32)
    spans = np.empty((2 * size, 3), np.int64)
    pending = [(0, size, 0)]
    node = 0
    while pending:
        start, end, depth = pending.pop(-1 if depth_first else 0)
        spans[node] = start, end, depth
        subset = order[start : min(end, start + SPLIT_SAMPLES)]
        classes, totals = _renumbered(labels[subset])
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
                    values[candidate, : len(subset)], classes, totals, counts, n_log_n, min_leaf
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
            pending.append((start, middle, depth + 1))
            pending.append((middle, end, depth + 1))
        else:
            test[node] = LEAF
            node_of_sample[order[start:end]] = node
        node += 1
    return test[:node], threshold[:node], spans[:node], node_of_sample


@numba.njit
def _renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number only the classes that a node has, since deep nodes have few; and count each."""
    totals = np.bincount(labels)
    return ((totals > 0).cumsum() - 1)[labels], totals[totals > 0]
