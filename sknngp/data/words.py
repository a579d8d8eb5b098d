"""Columns of categories and text."""

import re
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder

from sknngp.data.rows import column_names

# Rarer categories than these count as unseen.
MOST_CATEGORIES = 256
# Text is taken for names if, in at least so many rows, this share of its values are distinct.
_FEWEST_ROWS, _NAMES_SHARE = 100, 0.9
# It is taken for mistyped numbers if more than one of these shares of the rows hold numbers, and
# so many different ones. A designed experiment has few levels.
_FEWEST_NUMBERS = {0.5: 10, 0.9: 3}
# These count as numbers there: 1,5 and 1,200.5 and 15%.
_WRITTEN_NUMBER = re.compile(r"\s*[-+]?\d[\d.,'\s]*([eE][-+]?\d+)?%?\s*")
_GAP = ""


@dataclass(frozen=True)
class Categories:
    """One column's categories, and the share of the training rows that has each. A gap is one."""

    one_hot: OneHotEncoder
    shares: np.ndarray

    @classmethod
    def of(cls, column: Any) -> Self:
        """Learn the categories of a training column."""
        codes, words = _words(column)
        counts = pd.Series(words[codes]).value_counts().head(MOST_CATEGORIES).sort_index()
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return cls(one_hot.fit(counts.index.to_numpy()[:, None]), counts.to_numpy() / counts.sum())

    def encode(self, column: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a column per category, and a mask of the rows whose category is unseen.

        An unseen category is the average one, moved by a hair so that no two pass for copies.
        """
        codes, words = _words(column)
        encoded = self.one_hot.transform(words[:, None])
        unseen = ~encoded.any(axis=1)
        hairs = [zlib.crc32(word.encode()) / 2**32 for word in words[unseen]]
        encoded[unseen] = self.shares * (1 - 0.01 * np.reshape(hairs, (-1, 1)))
        return encoded[codes], unseen[codes]


def word_columns(X: Any) -> list[int]:
    """Return the places of a frame's categories and text; refuse text that is neither."""
    places = []
    for place, dtype in enumerate(X.dtypes if column_names(X) else ()):
        if _is_category(dtype) or (not is_numeric(dtype) and _holds_words(X, place)):
            places.append(place)
    return places


def as_categories(X: Any) -> Any:
    """Return the rows with any text declared as categories, which are never refused."""
    names = [
        name
        for place, name in enumerate(column_names(X))
        if not is_numeric(column_at(X, place).dtype) and _not_numbers(column_at(X, place)).size
    ]
    if not names or isinstance(X, pd.DataFrame):
        return X.astype(dict.fromkeys(names, "category")) if names else X
    import polars as pl

    return X.cast(dict.fromkeys(names, pl.Categorical))


def column_at(X: Any, place: int) -> Any:
    """Return a column of a pandas or polars frame."""
    return X.iloc[:, place] if isinstance(X, pd.DataFrame) else X.to_series(place)


def is_numeric(dtype: Any) -> bool:
    """Say whether a pandas or polars type holds numbers or truth values."""
    if hasattr(dtype, "is_numeric"):
        return bool(dtype.is_numeric()) or str(dtype) == "Boolean"
    return dtype.kind in "biufc"


def numbers_in(column: Any, name: Any) -> np.ndarray:
    """Return a column as floats, with NaN for gaps."""
    if not is_numeric(column.dtype) and (words := _not_numbers(column)).size:
        raise ValueError(f"Column {name!r} of X should hold numbers, but has {words[0]!r}.")
    values = pd.to_numeric(pd.Series(np.asarray(column)), errors="coerce")
    return values.to_numpy(float, na_value=np.nan)


def _is_category(dtype: Any) -> bool:
    return str(dtype).lower().startswith(("categor", "enum"))


def _holds_words(X: Any, place: int) -> bool:
    column, name = column_at(X, place), column_names(X)[place]
    if not (words := _not_numbers(column)).size:
        return False
    values = pd.Series(np.asarray(column)).dropna()
    if others := [word for word in words if not isinstance(word, str)]:
        raise ValueError(
            f"Column {name!r} of X holds {others[0]!r}, which is neither a number nor text."
        )
    advice = "If they are categories, give the column the type 'category'."
    numbers = values[~values.isin([w for w in words if not _WRITTEN_NUMBER.fullmatch(w)])]
    share, n_different = len(numbers) / len(values), numbers.nunique()
    if any(share > least and n_different >= n for least, n in _FEWEST_NUMBERS.items()):
        raise ValueError(
            f"Column {name!r} of X holds numbers, but also {words[0]!r}. Write them as in 1200.5, "
            f"with no units. {advice}"
        )
    if len(values) >= _FEWEST_ROWS and values.nunique() > _NAMES_SHARE * len(values):
        raise ValueError(
            f"Column {name!r} of X has other text in nearly every row, such as {words[0]!r}. "
            f"Leave names out, or in a campaign pass them as ids. {advice}"
        )
    return True


def _not_numbers(column: Any) -> np.ndarray:
    """Return the distinct values that are neither numbers nor gaps."""
    values = pd.Series(np.asarray(column, dtype=object)).dropna()
    if not all(map(np.isscalar, values)):
        return values[~values.map(np.isscalar)].to_numpy()[:1]
    values = values.drop_duplicates()
    return values[pd.to_numeric(values, errors="coerce").isna() & (values != "")].to_numpy()


def _words(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each row, and the text of each code. 1 and 1.0 are one category."""
    codes, values = pd.factorize(np.asarray(column, dtype=object))
    texts = [value if isinstance(value, str) else str(value).removesuffix(".0") for value in values]
    return codes, np.array([*texts, _GAP], dtype=object)
