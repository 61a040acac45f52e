"""Helpers whose source is copied into generated scripts, so they must not use Paceline."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer


class Clip(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Keeps values between two quantiles of the training rows. None leaves a side open."""

    def __init__(self, low: float | None = None, high: float | None = None) -> None:
        self.low, self.high = low, high

    def fit(self, values: Any, target: Any = None) -> Self:
        values = np.asarray(values, float)
        self.n_features_in_ = values.shape[1]
        self.low_, self.high_ = [
            None if share is None else np.nanquantile(values, share, axis=0)
            for share in (self.low, self.high)
        ]
        return self

    def transform(self, values: Any) -> np.ndarray:
        return np.clip(np.asarray(values, float), self.low_, self.high_)


class Words(TransformerMixin, BaseEstimator):
    """A column of 0 and 1 for each of the most common words in each column."""

    def fit(self, texts: Any, target: Any = None) -> Self:
        options = {"binary": True, "max_features": 20, "token_pattern": r"[^\W\d]+"}
        columns = pd.DataFrame(texts).fillna("").to_numpy().T
        self.counters_ = [CountVectorizer(**options).fit(column) for column in columns]
        return self

    def transform(self, texts: Any) -> np.ndarray:
        pairs = zip(self.counters_, pd.DataFrame(texts).fillna("").to_numpy().T, strict=True)
        return np.hstack([counter.transform(column).toarray() for counter, column in pairs])

    def get_feature_names_out(self, names: Any) -> np.ndarray:
        pairs = zip(names, (c.get_feature_names_out() for c in self.counters_), strict=True)
        return np.array([f"{name}_{word}" for name, words in pairs for word in words], object)


class TextWeights(TransformerMixin, BaseEstimator):
    """TF-IDF weights of each column's words, or the main components of those of its letters."""

    def __init__(self, letters: bool = False) -> None:
        self.letters = letters

    def fit(self, texts: Any, target: Any = None) -> Self:
        options: dict[str, Any] = {"max_features": 300, "min_df": 2, "token_pattern": r"\w+"}
        if self.letters:
            options = {"max_features": 3000, "analyzer": "char_wb", "ngram_range": (2, 4)}
        self.fitted_ = []
        for column in pd.DataFrame(texts).fillna("").to_numpy().T:
            weigher, reducer = TfidfVectorizer(**options), None
            weights = weigher.fit_transform(column)
            if self.letters:
                reducer = TruncatedSVD(min(30, *weights.shape), random_state=0).fit(weights)
            self.fitted_.append((weigher, reducer))
        return self

    def transform(self, texts: Any) -> np.ndarray:
        columns, blocks = pd.DataFrame(texts).fillna("").to_numpy().T, []
        for column, (weigher, reducer) in zip(columns, self.fitted_, strict=True):
            weights = weigher.transform(column)
            blocks.append(reducer.transform(weights) if reducer else weights.toarray())
        return 3 * np.hstack(blocks)  # about as large as a few standardised columns

    def get_feature_names_out(self, names: Any) -> np.ndarray:
        parts = [(reducer or weigher).get_feature_names_out() for weigher, reducer in self.fitted_]
        pairs = zip(names, parts, strict=True)
        return np.array([f"{name}_{part}" for name, own in pairs for part in own], object)


class Dates(TransformerMixin, BaseEstimator):
    """Dates such as 2024-01-31 09:30, as the days since 1970 and their parts or cycles."""

    def __init__(self, cycles: bool = False) -> None:
        self.cycles = cycles

    def fit(self, texts: Any, target: Any = None) -> Self:
        self.parts_ = list(self._parts(["2000-01-01"]))
        return self

    def transform(self, texts: Any) -> np.ndarray:
        columns = np.asarray(texts, object).T
        return np.column_stack([x for column in columns for x in self._parts(column).values()])

    def get_feature_names_out(self, names: Any) -> np.ndarray:
        return np.array([f"{name}_{part}" for name in names for part in self.parts_], object)

    def _parts(self, texts: Any) -> dict[str, Any]:
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce")
        days = np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1))
        if not self.cycles:
            names = "month", "day", "weekday", "hour"
            return {"days": days} | {
                name: np.asarray(getattr(dates, name), float) for name in names
            }
        parts = {"days": days}
        for name, phase in {"year": days / 365.2425, "week": days // 1 / 7, "day": days}.items():
            for wave in (1, 2, 3):
                angle = 2 * np.pi * wave * (phase % 1)
                parts |= {f"{name}_sin{wave}": np.sin(angle), f"{name}_cos{wave}": np.cos(angle)}
        return {name: values.round(9) for name, values in parts.items()}  # or noise is scaled up


class InPlace(TransformerMixin, BaseEstimator):
    """Changes some columns of a frame, and keeps every column's name and place.

    The others get the types that pandas would read them with: integers and booleans too.
    """

    def __init__(self, transformers: list[tuple[str, Any, list[str]]]) -> None:
        self.transformers = transformers

    def fit(self, frame: pd.DataFrame, target: Any = None) -> Self:
        self.fitted_ = [(clone(t).fit(frame[names]), names) for _, t, names in self.transformers]
        self.types_ = {name: self._narrowed(column).dtype for name, column in frame.items()}
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy()
        for name, dtype in self.types_.items():
            if frame[name].dtype != dtype:
                frame[name] = self._narrowed(frame[name])
        for transformer, names in self.fitted_:
            frame[names] = transformer.transform(frame[names])
        return frame

    @staticmethod
    def _narrowed(column: pd.Series) -> pd.Series:
        if column.dtype.kind == "f":
            whole = ((column % 1 == 0) & (column.abs() < 2**53)).all()
            return column.astype("int64") if whole else column
        words = column.astype("str").str.lower()
        return words == "true" if words.isin(["true", "false"]).all() else column


def to_text(values: Any) -> np.ndarray:
    """Numbers as labels. Gaps stay gaps."""
    numbers = np.asarray(values, float)
    return np.where(np.isnan(numbers), np.nan, np.char.mod("%.15g", numbers).astype(object))


def first_number(texts: Any) -> np.ndarray:
    """The first number in each cell, such as 12.5 in "about 12.5 kg"; or else a gap."""
    cells = pd.Series(np.ravel(texts), dtype="str").str.replace(r",(\d{3})\b", r"\1", regex=True)
    found = cells.str.extract(r"((?:^-)?[0-9]+(?:[.,][0-9]+)?)", expand=False)
    return found.str.replace(",", ".").to_numpy(float).reshape(np.shape(texts))


def rows_to_fit(frame: pd.DataFrame, target: Any, complete: list[str], unique: bool) -> np.ndarray:
    """Which training rows to learn from. Rows that are scored are never dropped."""
    keep = frame[complete].notna().all(axis=1).to_numpy()
    if unique:
        whole = pd.concat([frame.reset_index(drop=True), pd.Series(np.asarray(target))], axis=1)
        keep = keep & ~whole.set_axis(range(whole.shape[1]), axis=1).duplicated().to_numpy()
    return keep


def seeded(model: Any) -> Any:
    """A copy of the model, which gives the same result every time."""
    unset = [name for name, value in model.get_params().items() if value is None]
    return clone(model).set_params(**{name: 0 for name in unset if name.endswith("random_state")})


def neg_brier_score(model: Any, inputs: Any, target: np.ndarray) -> float:
    """Unlike scikit-learn's, it allows a rare class to be missing from either side of a fold."""
    truth = target[:, None] == model.classes_
    errors = ((model.predict_proba(inputs) - truth) ** 2).sum(1) + ~truth.any(1)
    return -float(errors.mean()) / (2 if len(model.classes_) == 2 else 1)
