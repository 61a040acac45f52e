"""Every operator: what it does, in words and as transformers, and where it applies.

Saved agents know an operator by its index in `OPERATORS`, so new ones go at the end, in a new pool.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, SelectPercentile, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import KFold
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

from pipeline.tasks.dataprep.column_stats import ColumnStats
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.standalone import (
    Clip,
    Dates,
    TextWeights,
    Words,
    first_number,
    to_text,
)

# A column begins as a number or as text. The other kinds take no further operator.
Kind = Literal["number", "text", "scaled", "encoded", "dropped"]
FAMILIES = ("missing", "type", "encoding", "scaling", "clipping", "transform", "reduction")


@dataclass(frozen=True)
class Operator:
    name: str
    words: str  # for a column's operator, {} stands for the columns


@dataclass(frozen=True)
class ColumnOperator(Operator):
    """On the whole table, it is applied to every column that it suits."""

    family: str  # a column gets one operator of each
    takes: tuple[Kind, ...]
    gives: Kind | None  # None keeps the kind
    fits: Callable[[ColumnStats], object]
    make: Callable[[Problem], list[Any]]


@dataclass(frozen=True)
class TableOperator(Operator):
    """Works on all the features, once every column has become numbers."""

    fits: Callable[[int], object]  # given about how many features there are
    make: Callable[[Problem], list[Any]]


def fill(strategy: str = "mean", **options: Any) -> SimpleImputer:
    return SimpleImputer(strategy=strategy, keep_empty_features=True, **options)


def one_hot(problem: Problem, **options: Any) -> list[Any]:
    options |= {"max_categories": problem.max_categories, "sparse_output": False}
    return [fill("most_frequent"), OneHotEncoder(handle_unknown="infrequent_if_exist", **options)]


def _each(function: Callable[..., Any]) -> FunctionTransformer:
    return FunctionTransformer(function, feature_names_out="one-to-one")


def _f_test(problem: Problem) -> Callable[..., Any]:
    return f_classif if problem.task == "classification" else f_regression


def _products(problem: Problem) -> list[Any]:
    pairs = PolynomialFeatures((2, 2), include_bias=False)
    products = make_pipeline(SelectKBest(_f_test(problem), k=6), pairs)
    return [FeatureUnion([("features", "passthrough"), ("products", products)])]


def _target_means(problem: Problem) -> list[Any]:
    kind = "continuous" if problem.task == "regression" else "auto"
    folds = KFold(5, shuffle=True, random_state=0)  # a rare class cannot be stratified
    return [TargetEncoder(target_type=kind, cv=folds), StandardScaler()]


def _similarities(problem: Problem) -> list[Any]:
    return [FeatureUnion([("features", "passthrough"), ("similarities", Nystroem(random_state=0))])]


def _has_gaps(column: ColumnStats) -> bool:
    return 0 < column.missing_share < 1


def _varied(column: ColumnStats) -> bool:
    return column.distinct > 2


_NUMBER: tuple[Kind, ...] = ("number",)
_TEXT: tuple[Kind, ...] = ("text",)

STOP = Operator("stop", "Stop.")
DROP_ROWS = Operator("drop_rows", "Learn only from the rows that have a value for {}.")
DROP_DUPLICATES = Operator("drop_duplicates", "Learn from each repeated row only once.")
DROP = ColumnOperator(
    "drop", "Leave out {}.",
    "reduction", ("number", "text"), "dropped", lambda _: True, lambda _: [],
)  # fmt: skip

# New rows may lie outside the range of training rows, so a `Clip` guards logs and powers.
# fmt: off
OPERATORS: tuple[Operator, ...] = (
    STOP,
    ColumnOperator(
        "fill_zero", "Fill the gaps in {} with 0.",
        "missing", _NUMBER, None, _has_gaps, lambda _: [fill("constant", fill_value=0.0)]),
    ColumnOperator(
        "fill_median", "Fill the gaps in {} with the median.",
        "missing", _NUMBER, None, _has_gaps, lambda _: [fill("median")]),
    ColumnOperator(
        "fill_most_frequent", "Fill the gaps in {} with the most frequent value.",
        "missing", _NUMBER, None, _has_gaps, lambda _: [fill("most_frequent")]),
    ColumnOperator(
        "fill_label", "Give the gaps in {} a label of their own.",
        "missing", _TEXT, None, _has_gaps, lambda _: [fill("constant", fill_value="(missing)")]),
    ColumnOperator(
        "flag_missing", "Add a column that marks the gaps in {}.",
        "missing", _NUMBER, "encoded", _has_gaps,
        lambda _: [fill(add_indicator=True), StandardScaler()]),
    DROP_ROWS,
    ColumnOperator(
        "to_text", "Treat the numbers in {} as labels.",
        "type", _NUMBER, "text", lambda c: 2 < c.distinct <= 70, lambda _: [_each(to_text)]),
    ColumnOperator(
        "to_integer", "Round {} to whole numbers.",
        "type", _NUMBER, None, lambda c: not c.whole and c.maximum - c.minimum > 2,
        lambda _: [_each(np.rint)]),
    ColumnOperator(
        "parse_number", "Take the first number in each cell of {}.",
        "type", _TEXT, "number", lambda c: _varied(c) and c.digit_share > 0.5,
        lambda _: [_each(first_number)]),
    ColumnOperator(
        "one_hot_frequent", "One-hot encode {}, with labels of under 10 rows as one.",
        "encoding", _TEXT, "encoded", _varied, lambda p: one_hot(p, min_frequency=10)),
    ColumnOperator(
        "one_hot_drop_first", "One-hot encode {}, with no column for the first label.",
        "encoding", _TEXT, "encoded", lambda c: 2 <= c.distinct <= 20,
        lambda p: one_hot(p, drop="first")),
    ColumnOperator(
        "ordinal", "Number the labels of {} in alphabetical order.",
        "encoding", _TEXT, "number", lambda c: c.distinct > 1,
        lambda _: [OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)]),
    ColumnOperator(
        "words", "Replace {} by a column for each of the 20 most common words.",
        "encoding", _TEXT, "encoded", lambda c: c.distinct > 10 and c.words > 0.5,
        lambda _: [Words()]),
    ColumnOperator(
        "binarise", "Replace {} by 1 above the median and 0 elsewhere.",
        "encoding", _NUMBER, "encoded", _varied,
        lambda _: [fill("median"), RobustScaler(with_scaling=False), Binarizer()]),
    TableOperator(
        "standardise", "Standardise all the features, one-hot ones too.",
        lambda _: True, lambda _: [StandardScaler()]),
    ColumnOperator(
        "min_max", "Scale {} to between 0 and 1.",
        "scaling", _NUMBER, "scaled", _varied, lambda _: [MinMaxScaler()]),
    ColumnOperator(
        "robust", "Scale {} by the median and the quartiles.",
        "scaling", _NUMBER, "scaled", _varied, lambda _: [RobustScaler()]),
    ColumnOperator(
        "clip", "Clip {} to the 2nd and 98th percentiles.",
        "clipping", _NUMBER, None, _varied, lambda _: [Clip(0.02, 0.98)]),
    TableOperator(
        "row_norm", "Scale each row to a length of 1.",
        lambda width: width > 1, lambda _: [Normalizer()]),
    TableOperator(
        "pca", "Keep the principal components that hold 95% of the variance.",
        lambda width: 1 < width <= 500, lambda _: [PCA(0.95, svd_solver="full")]),
    TableOperator(
        "whiten", "Replace the features by their principal components, all at one scale.",
        lambda width: 1 < width <= 500, lambda _: [PCA(0.9999, svd_solver="full", whiten=True)]),
    TableOperator(
        "select", "Keep the half of the features that say most about the target.",
        lambda width: width > 3, lambda p: [SelectPercentile(_f_test(p), percentile=50)]),
    DROP,
    DROP_DUPLICATES,
    ColumnOperator(
        "box_cox", "Apply a Box-Cox transform to {}.",
        "transform", _NUMBER, None, lambda c: _varied(c) and c.minimum > 0,
        lambda _: [Clip(low=0), PowerTransformer("box-cox")]),
    ColumnOperator(
        "yeo_johnson", "Apply a Yeo-Johnson transform (Box-Cox of 1 + x) to {}.",
        "transform", _NUMBER, None, _varied, lambda _: [PowerTransformer()]),
    ColumnOperator(
        "log", "Take the logarithm of {}.",
        "transform", _NUMBER, None, lambda c: _varied(c) and c.minimum > 0,
        lambda _: [Clip(low=0), _each(np.log)]),
    ColumnOperator(
        "log1p", "Take log(1 + x) of {}.",
        "transform", _NUMBER, None, lambda c: _varied(c) and c.minimum >= 0,
        lambda _: [Clip(low=0), _each(np.log1p)]),
    ColumnOperator(
        "expm1", "Take exp(x) - 1 of {}.",
        "transform", _NUMBER, None, lambda c: _varied(c) and 0 < c.maximum < 15,
        lambda _: [Clip(high=1), _each(np.expm1)]),
    ColumnOperator(
        "rank", "Replace {} by the rank among the training rows.",
        "transform", _NUMBER, None, _varied,
        lambda _: [QuantileTransformer(n_quantiles=100, subsample=None)]),
    ColumnOperator(
        "bins", "Cut {} into five bins of equal counts, one-hot encoded.",
        "encoding", _NUMBER, "encoded", lambda c: c.distinct > 5,
        lambda _: [fill("median"), KBinsDiscretizer(
            encode="onehot-dense", quantile_method="averaged_inverted_cdf", subsample=None)]),
    ColumnOperator(
        "spline", "Replace {} by seven smooth curves, so that its effect can bend.",
        "encoding", _NUMBER, "encoded", lambda c: c.distinct > 5,
        lambda _: [fill(), SplineTransformer(), StandardScaler()]),
    TableOperator(
        "products", "Add the squares and products of the six most telling features.",
        lambda width: width > 1, _products),
    ColumnOperator(
        "date_parts", "Replace the dates in {} by the time passed, month, day, weekday and hour.",
        "encoding", _TEXT, "encoded", lambda c: c.dates,
        lambda _: [Dates(), fill(), StandardScaler()]),
    ColumnOperator(
        "date_cycles", "Replace the dates in {} by the time passed, and yearly to daily waves.",
        "encoding", _TEXT, "encoded", lambda c: c.dates,
        lambda _: [Dates(cycles=True), fill(), StandardScaler()]),
    ColumnOperator(
        "target_encode", "Replace each label of {} by the mean target of other rows that have it.",
        "encoding", _TEXT, "encoded", lambda c: c.distinct > 5, _target_means),
    ColumnOperator(
        "word_weights", "Replace {} by the TF-IDF weights of up to 300 words.",
        "encoding", _TEXT, "encoded", lambda c: c.distinct > 20 and c.words > 1.5,
        lambda _: [TextWeights()]),
    ColumnOperator(
        "spelling", "Replace {} by up to 30 numbers that are close for texts spelled alike.",
        "encoding", _TEXT, "encoded", lambda c: c.distinct > 20 and not c.dates,
        lambda _: [TextWeights(letters=True)]),
    TableOperator(
        "all_products", "Add the squares and products of all the features.",
        lambda width: 1 < width <= 24, lambda _: [PolynomialFeatures(include_bias=False)]),
    TableOperator(
        "similarities", "Add each row's similarity to 100 training rows, so that effects can bend.",
        lambda width: 1 < width <= 100, _similarities),
)
# fmt: on
POOLS = {1: OPERATORS[:34], 2: OPERATORS}
BY_NAME = {operator.name: operator for operator in OPERATORS}
TRANSFORMING = {o.name: o for o in OPERATORS if isinstance(o, ColumnOperator | TableOperator)}
