"""Shape rules for the ops of `ai.onnx.ml`, which scikit-learn's converter writes. They take a row for each sample."""

from analyzer._analyses.shapes.algebra import Dim, product
from analyzer._analyses.shapes.node import Node, Result, Shape, Tensor
from analyzer._analyses.shapes.translations.onnx import ONNX, translates


def _rows_and_features(node: Node) -> tuple[Dim, Dim]:
    """A list of features counts as one row."""
    rows, features = (1, *node.x.dims)[-2:]
    node.expect("x", (None,), (None, None))
    node.along.append(features)
    return rows, features


def _length(node: Node, *names: str) -> int:
    """The length of an attribute's list. Of a long one, only that and a hash are stored."""
    stated = node.attribute(*names, default=())
    return int(stated["shape"][0]) if isinstance(stated, dict) else len(stated)


def _labels(node: Node, rows: Dim) -> Tensor:
    return Tensor((rows,), dtype="string" if node.attribute("classlabels_strings") else "int64")


def _class_count(node: Node) -> int:
    return max(_length(node, f"classlabels_{type_}") for type_ in ("strings", "ints", "int64s"))


@translates("binarizer imputer normalizer scaler")
def _feature_by_feature(node: Node) -> Shape:
    return node.x.dims


@translates("label_encoder category_mapper")
def _relabelled(node: Node) -> Tensor:
    types = {"values_strings": "string", "values_int64s": "int64", "values_floats": "float32"}
    other = "int64" if node.x.dtype == "string" else "string" if node.x.dtype else None
    is_two_way = node.kind == "category_mapper" or "classes_strings" in node.attributes
    return Tensor(
        node.x.dims, dtype=other if is_two_way else next((types[n] for n in types if node.attribute(n)), None)
    )


@translates("one_hot_encoder")
def _one_hot(node: Node) -> Shape:
    return *node.x.dims, max(_length(node, "cats_strings"), _length(node, "cats_int64s"))


@translates("array_feature_extractor")
def _chosen_features(node: Node) -> Shape:
    return *(node.x.dims[:-1] or [1]), product(node["y"].dims)


@translates("feature_vectorizer")
def _joined_features(node: Node) -> Shape:
    rows = [part.dims[0] if len(part.dims) > 1 else 1 for part in node.operands["x"]]
    return node.all_same(rows), sum(node.attribute("inputdimensions"))


@translates("dict_vectorizer")
def _from_a_map(node: Node) -> Shape:
    return 1, max(_length(node, "string_vocabulary"), _length(node, "int64_vocabulary"))


@ONNX.checks.of("scaler")
def _check_scaler(node: Node) -> None:
    if (count := _length(node, "scale")) > 1:
        node.same(node.x.dims[:2][-1], count)


@ONNX.checks.of("linear_regressor linear_classifier")
def _check_linear_model(node: Node) -> None:
    scores = node.attribute("targets") or _length(node, "intercepts") or 1
    node.at_most(node.x.dims[-1], _length(node, "coefficients") // scores)


@ONNX.checks.of("svmregressor svmclassifier")
def _check_support_vectors(node: Node) -> None:
    if count := node.attribute("n_supports") or sum(node.attribute("vectors_per_class", default=())):
        node.same(node.x.dims[-1], _length(node, "support_vectors") // count)


@translates("linear_regressor")
def _linear_regressor(node: Node) -> Shape:
    rows, _ = _rows_and_features(node)
    node.macs = rows * _length(node, "coefficients")
    return rows, node.attribute("targets", default=1)


@translates("linear_classifier")
def _linear_classifier(node: Node) -> list[Result]:
    rows, _ = _rows_and_features(node)
    node.macs = rows * _length(node, "coefficients")
    scores = _length(node, "intercepts")
    return [_labels(node, rows), (rows, 2 if (scores, _class_count(node)) == (1, 2) else scores) if scores else None]


def _kernel_macs(node: Node, rows: Dim) -> Dim:
    """The products of each row with the support vectors, and of those with the coefficients."""
    return rows * (_length(node, "support_vectors") + _length(node, "coefficients"))


@translates("svmregressor")
def _support_vector_regressor(node: Node) -> Shape:
    rows, _ = _rows_and_features(node)
    node.macs = _kernel_macs(node, rows)
    return rows, 1


@translates("svmclassifier")
def _support_vector_classifier(node: Node) -> list[Result]:
    """Without probabilities, a machine with support vectors scores each pair of classes."""
    (rows, _), classes = _rows_and_features(node), _class_count(node)
    node.macs = _kernel_macs(node, rows)
    is_by_pair = classes > 2 and _length(node, "support_vectors") and not _length(node, "prob_a")
    return [_labels(node, rows), (rows, classes * (classes - 1) // 2 if is_by_pair else classes)]


# Trees compare and never multiply, and the data decides how often. So their cost is unknown, and not 0.


@translates("tree_ensemble tree_ensemble_regressor")
def _regression_trees(node: Node) -> Shape:
    return _rows_and_features(node)[0], node.attribute("n_targets")


@translates("tree_ensemble_classifier")
def _classification_trees(node: Node) -> list[Result]:
    rows, _ = _rows_and_features(node)
    return [_labels(node, rows), (rows, _class_count(node))]
