"""Scoring decision trees, forests and boosted trees from plain arrays.

One kernel serves them all, so that a scan imports neither scikit-learn nor XGBoost.
"""

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel

# A row goes to `left` if its value is at most the threshold, else to `left + 1`. A leaf is its own left.
_NODE = np.dtype([("threshold", "f4"), ("feature", "u4"), ("left", "u4"), ("value", "f4")])
_LANES, _VECTOR_LANES = 64, 512
# Up to this size, testing every node for a vector of rows is quicker than following each row's path.
_SMALL_TREE_NODES = 127


class Trees:
    """A sum of trees. Inner nodes hold the mean of their leaves, which is what explains a score."""

    def __init__(self, arrays: dict[str, Array], features: int) -> None:
        self._nodes = np.empty(len(arrays["left"]), _NODE)
        for name in _NODE.names or ():
            self._nodes[name] = arrays[name]
        self._roots, self._depths = arrays["roots"].astype(np.uint32), arrays["depths"].astype(np.uint8)
        left, position = self._nodes["left"].astype(np.int64), np.arange(len(self._nodes))
        self._nodes["threshold"][left == position] = np.inf
        # The kernels check no index, so a damaged file must not get past here.
        children_exist = ((left == position) | ((left > position) & (left + 1 < len(left)))).all()
        roots_exist = self._roots.shape == self._depths.shape == (len(self._roots),) and self._roots.max() < len(left)
        if not (children_exist and roots_exist and self._nodes["feature"].max() < features):
            raise ValueError("a tree points outside itself")
        self._features = features
        bounds = np.append(self._roots, len(left)).astype(np.int64)
        in_own_tree = (
            left + (left > position) < bounds[np.searchsorted(bounds, position, "right").clip(max=len(bounds) - 1)]
        )
        sizes = np.diff(bounds)
        is_small = (sizes > 0).all() and (sizes <= _SMALL_TREE_NODES).all() and in_own_tree.all()
        self._bounds = bounds if is_small else None

    def sum_leaves(self, rows: Array) -> Array:
        """Return the sum of the leaves that each row reaches."""
        sums = np.zeros(len(rows))
        if self._bounds is not None and len(rows) >= _VECTOR_LANES:
            columns, at = np.empty((self._features, _VECTOR_LANES), np.float32), np.empty(_VECTOR_LANES, np.uint32)
            _add_leaves_by_node(self._check_rows(rows), self._nodes, self._bounds, columns, at, sums)
            return sums
        _add_leaves(self._check_rows(rows), self._nodes, self._roots, self._depths, np.empty(_LANES, np.uint32), sums)
        return sums

    def compute_contributions(self, rows: Array) -> Array:
        """Return how far the splits on each feature moved each row's sum (Saabas's method)."""
        moved = np.zeros(rows.shape, np.float32)
        _add_moves(self._check_rows(rows), self._nodes, self._roots, self._depths, np.empty(_LANES, np.uint32), moved)
        return moved

    def _check_rows(self, rows: Array) -> Array:
        if rows.shape[1] != self._features:
            raise ValueError(f"the trees take {self._features} features")
        return np.ascontiguousarray(rows, np.float32)


@kernel
def _add_leaves(rows: Array, nodes: Array, roots: Array, depths: Array, at: Array, sums: Array) -> None:
    # Many rows descend in step and without branches, so that their loads overlap.
    for start in range(0, len(rows), _LANES):
        block = rows[start : start + _LANES]
        for tree in range(len(roots)):
            at[:] = roots[tree]
            for _ in range(depths[tree]):
                for lane in range(len(block)):
                    node = nodes[at[lane]]
                    at[lane] = node.left + (block[lane, node.feature] > node.threshold)
            for lane in range(len(block)):
                sums[start + lane] += nodes[at[lane]].value


@kernel
def _add_leaves_by_node(rows: Array, nodes: Array, bounds: Array, columns: Array, at: Array, sums: Array) -> None:
    # Children come after their parents, so one pass over a tree's nodes takes every row to its leaf.
    for start in range(0, len(rows), _VECTOR_LANES):
        block, totals = rows[start : start + _VECTOR_LANES], sums[start : start + _VECTOR_LANES]
        for lane in range(len(block)):
            for feature in range(len(columns)):
                columns[feature, lane] = block[lane, feature]
        for tree in range(len(bounds) - 1):
            at[:] = bounds[tree]
            for position in range(bounds[tree], bounds[tree + 1]):
                here, left, threshold = np.uint32(position), nodes[position].left, nodes[position].threshold
                if left != here:
                    values, right = columns[nodes[position].feature], np.uint32(left + 1)
                    for lane in range(_VECTOR_LANES):
                        child = right if values[lane] > threshold else left
                        # Arithmetic, because a store under a condition compiles to a slow masked one.
                        at[lane] ^= (child ^ here) * np.uint32(at[lane] == here)
            for lane in range(len(block)):
                totals[lane] += nodes[at[lane]].value


@kernel
def _add_moves(rows: Array, nodes: Array, roots: Array, depths: Array, at: Array, moved: Array) -> None:
    for start in range(0, len(rows), _LANES):
        block, moves = rows[start : start + _LANES], moved[start : start + _LANES]
        for tree in range(len(roots)):
            at[:] = roots[tree]
            for _ in range(depths[tree]):
                for lane in range(len(block)):
                    node = nodes[at[lane]]
                    at[lane] = node.left + (block[lane, node.feature] > node.threshold)
                    moves[lane, node.feature] += nodes[at[lane]].value - node.value
