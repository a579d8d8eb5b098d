"""A campaign's labelled rows, in the order of its goal."""

import numpy as np
import pandas as pd

from sknngp.data.rows import take
from sknngp.loop.campaign import State
from sknngp.selection import BatchQuery
from sknngp.selection.forecasts import forecast_of
from sknngp.selection.goals.optimum import Optimum
from sknngp.selection.goals.targets import Targets
from sknngp.selection.unwrap import unwrap

_ADDED = ("predicted", "outlier")


def standings(query: BatchQuery, goal: Optimum, state: State, outliers: np.ndarray) -> pd.DataFrame:
    """Return the feasible labelled rows, best first by the query's prediction.

    The index holds positions, and counts back from −1 for the initial rows. The columns are each
    target's mean label by its position, the objective's as ``label``, and those in `_ADDED`.
    `outliers` are places in the state's training. One that beats the best row follows it.
    """
    X, y = state.training()
    aim = goal.aim(Targets(y.shape[1], state.targets))
    places = np.r_[-len(state.y_initial) : 0, np.sort(state.labelled)]
    keys = pd.DataFrame({"place": places, "outlier": np.isin(np.arange(len(y)), outliers)})
    table = pd.DataFrame(y).groupby([keys.place, keys.outlier], sort=False).mean()
    labels, X = table.to_numpy(), take(X, np.flatnonzero(~keys.duplicated()))

    inside = unwrap(query, for_goal=True)
    forecast = forecast_of(inside)
    believed = np.vstack([forecast.moments(x).mean for x in inside.preprocessor(X)])
    predicted = np.reshape(query.predict(X), labels.shape)
    table = table.reset_index("outlier")
    table["label"], table["predicted"] = labels[:, aim.target], predicted[:, aim.target]
    feasible = aim.allows(labels) & aim.allows(believed) & table.label.notna()

    ranked = table[feasible & ~table.outlier]
    ranked = ranked.sort_values(["predicted", "label"], ascending=aim.sign < 0, kind="stable")
    best = aim.sign * ranked.predicted.iloc[0] if len(ranked) else -np.inf
    better = table[feasible & table.outlier & (aim.value(labels) > best)]
    return pd.concat([ranked[:1], better, ranked[1:]])


def best_record(ranked: pd.DataFrame) -> dict[str, float]:
    """Return what the history says of the best row, or NaN while none is feasible."""
    first = ranked[~ranked.outlier].reset_index().reindex([0]).iloc[0]
    return {"best": float(first.predicted), "best_label": float(first.label)}


def as_frame(
    ranked: pd.DataFrame, frame: pd.DataFrame, position: str, targets: list[str]
) -> pd.DataFrame:
    """Return the ranked rows' lines of the campaign's `frame`, whose columns have these names."""
    places = frame[position].copy()
    places[places.isna()] = np.arange(-places.isna().sum(), 0)
    lines = frame.set_axis(places.to_numpy(int))[~places.duplicated(keep="last").to_numpy()]
    lines = lines.loc[ranked.index].reset_index(drop=True)
    lines[targets] = ranked[list(range(len(targets)))].to_numpy()
    for offset, name in enumerate(_ADDED, 1):
        values = ranked[name].to_numpy()
        while name in lines:
            name += "_"
        lines.insert(frame.columns.get_loc(targets[-1]) + offset, name, values)
    return lines
