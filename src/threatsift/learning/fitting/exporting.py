"""Turning fitted estimators into weights that hold no code, and writing model folders."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from threatsift._util.arrays import Array, take_signed_log
from threatsift.learning.estimators import NETWORK_KINDS, Classifier
from threatsift.models import outliers
from threatsift.models.folder import NETWORK, WEIGHTS

# Left and right children, feature, threshold and value of each node; a leaf's left child is -1.
Tree = tuple[Array, Array, Array, Array, Array]


def export_weight_files(classifier: Classifier, extra: Mapping[str, Array] | None = None) -> dict[str, bytes]:
    """Return the files that hold a classifier's weights and the `extra` arrays, by their names."""
    arrays = {**asdict(classifier.scaling_), "ordinary": classifier.ordinary_, **(extra or {})}
    if classifier.kind not in NETWORK_KINDS:
        return {WEIGHTS: pack_arrays({**arrays, **_export_parameters(classifier.kind, classifier.model_)})}
    from threatsift.learning.fitting.network_training import export_onnx

    example = np.zeros((2, classifier.n_features_in_), np.float32)
    return {WEIGHTS: pack_arrays(arrays), NETWORK: export_onnx(classifier.model_, example)}


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Return the bytes of a compressed NumPy archive that holds no pickle."""
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return file.getvalue()


def export_outlier_arrays(rows: Array) -> dict[str, Array]:
    """Return the cluster centres of rows without gaps. Small clusters are left out, since they would give rows away."""
    from sklearn.cluster import MiniBatchKMeans

    logs = take_signed_log(rows)
    arrays = {"familiar_means": logs.mean(0), "familiar_deviations": np.maximum(logs.std(0), 0.1)}
    clusters = MiniBatchKMeans(min(64, len(rows) // 20 + 1), random_state=0, n_init=1)
    sizes = np.bincount(clusters.fit_predict(outliers.standardise(rows, arrays)), minlength=clusters.n_clusters)
    arrays["familiar_centres"] = clusters.cluster_centers_[sizes >= min(10, sizes.max())]
    return {**arrays, "familiar_reach": np.quantile(outliers.measure_distances(rows, arrays), 0.99) + 1e-3}


def export_boosted_trees(model: Any) -> dict[str, Array]:
    """Export an XGBoost model with a base score of a half, fitted on rows without gaps."""
    trees = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return _join(_export_xgboost_tree(tree) for tree in trees)


def _export_parameters(kind: str, model: Any) -> dict[str, Any]:
    if kind == "logistic":
        return {"coefficients": model.coef_[0], "bias": model.intercept_[0]}
    if kind == "svm":
        points, coefficients = model.support_vectors_, model.dual_coef_[0]
        return {"points": points, "coefficients": coefficients, "bias": model.intercept_[0], "gamma": model._gamma}
    if kind in ("gwo", "abc"):
        return {"prototypes": model.prototypes_, "handicap": model.handicap_}
    if kind == "knn":
        return {"points": model._fit_X, "labels": model._y, "neighbours": model.n_neighbors}
    if kind == "xgboost":
        return {**export_boosted_trees(model), "bias": 0.0}
    if kind == "boosting":
        prior = model.init_.class_prior_
        trees = (_export_sklearn_tree(stage[0], 0, model.learning_rate) for stage in model.estimators_)
        return {**_join(trees), "bias": np.log(prior[1] / prior[0])}
    members = getattr(model, "estimators_", [model])
    return _join(_export_sklearn_tree(member, 1, 1 / len(members)) for member in members)


def _export_sklearn_tree(estimator: Any, output: int, weight: float) -> Tree:
    tree = estimator.tree_
    thresholds = tree.threshold.astype(np.float32)
    thresholds = np.where(thresholds > tree.threshold, np.nextafter(thresholds, -np.inf), thresholds)
    return tree.children_left, tree.children_right, tree.feature, thresholds, tree.value[:, 0, output] * weight


def _export_xgboost_tree(tree: dict[str, Any]) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions, cover = np.array(tree["split_conditions"], np.float32), np.array(tree["sum_hessian"])
    values = conditions.astype(np.float64)  # a leaf keeps its value in place of a condition
    for node in np.flatnonzero(left >= 0)[::-1]:
        children = [left[node], right[node]]
        values[node] = np.average(values[children], weights=cover[children] + 1e-12)
    # XGBoost goes left below the threshold; our trees also at it.
    features, thresholds = np.array(tree["split_indices"]), np.nextafter(conditions, -np.inf)
    return left, right, features, thresholds, values


def _join(trees: Iterable[Tree]) -> dict[str, Array]:
    """Lay the trees end to end, breadth first, so that siblings are neighbours."""
    columns: dict[str, list[Array]] = {"left": [], "feature": [], "threshold": [], "value": []}
    roots, depths, size = [], [], 0
    for left, right, feature, threshold, value in trees:
        levels = [np.array([0])]
        while len(inner := levels[-1][left[levels[-1]] >= 0]):
            levels.append(np.stack([left[inner], right[inner]], axis=1).ravel())
        order = np.concatenate(levels)
        position = np.empty(len(left), np.uint32)
        position[order] = size + np.arange(len(order))
        columns["left"].append(position[np.where(left[order] >= 0, left[order], order)])
        columns["feature"].append(np.maximum(feature[order], 0).astype(np.uint32))
        columns["threshold"].append(threshold[order].astype(np.float32))
        columns["value"].append(value[order].astype(np.float32))
        roots.append(size)
        depths.append(len(levels) - 1)
        size += len(order)
    arrays = {name: np.concatenate(parts) for name, parts in columns.items()}
    return {**arrays, "roots": np.array(roots), "depths": np.array(depths)}
