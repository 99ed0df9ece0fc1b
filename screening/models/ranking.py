"""The ranking of candidates by merit, and the choice of what to compute next."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from screening.chemistry import Compound, SearchSpace
from screening.chemistry.compound import pressure_suffix, tolerance_factor
from screening.errors import InputError
from screening.hde.terms import Array
from screening.models.covariance import Covariances, Points
from screening.models.predictor import INPUTS, PRIORS, Predictor
from screening.models.published import TRAINING_TABLE

Record = Mapping[str, Any]

QUANTITIES = ("a", "abs_t1", "v", "U", "R", "u")
SENSITIVITY_TARGETS = np.linspace(7.7, 8.5, 9)  # this method can underestimate u by 10 %
KELVIN_PER_EV = 11604.518
TC_CEILING_PER_EV = 0.16 * 0.13 * KELVIN_PER_EV  # Eq. 1 at the peak of F

_IDENTITY = ("key", "formula", "pressure", "delta", "parent")
_DESCRIPTION = (*_IDENTITY, *INPUTS[:-1])
RESULT_FIELDS = (*_DESCRIPTION, *QUANTITIES, "usable", "not_one_band")


@dataclass(frozen=True)
class Merit:
    """The expectation of |t1|·exp(-(u - target)² / 2 width²), in eV."""

    target: float = 8.5
    width: float = 0.5

    def __post_init__(self) -> None:
        if not (0 < self.target <= 100 and 0.001 <= self.width <= 100):
            raise InputError("the target of u and its width must be positive and at most 100")

    def moment(self, table: pd.DataFrame, order: int = 1) -> Array:
        """The mean of the order-th power, with log |t1| and u jointly normal."""
        t1, u = (table[name].to_numpy(float) for name in ("abs_t1", "u"))
        t1_spread, u_spread, product_spread = (
            table[f"{name}_spread"].to_numpy(float) for name in ("abs_t1", "u", "U")
        )
        covariance = (product_spread**2 - u_spread**2 - t1_spread**2) / 2  # since U = u |t1|
        weighted_u = u * np.exp(order * covariance)
        own = self.width**2 / order
        variance = own + (weighted_u * u_spread) ** 2
        exponent = (order * t1_spread) ** 2 - (weighted_u - self.target) ** 2 / variance
        return t1**order * np.sqrt(own / variance) * np.exp(exponent / 2)

    def deviation(self, table: pd.DataFrame) -> Array:
        return np.sqrt((self.moment(table, 2) - self.moment(table) ** 2).clip(0, None))


DEFAULT_MERIT = Merit()


@dataclass(frozen=True)
class Ranking:
    """Each parent once for each pressure, at its best doping, best first."""

    table: pd.DataFrame
    source: str  # where the predictions come from, in words
    merit: Merit

    def document(self, top: int | None = None) -> dict[str, Any]:
        """The first `top` candidates as flat records, and what they were ranked by."""
        return asdict(self.merit) | {
            "source": self.source,
            "total": len(self.table),
            "candidates": self.table.iloc[:top].to_dict("records"),
        }


def result_table(results: Iterable[Record]) -> pd.DataFrame:
    """Flat records of finished tasks of one preset and engine, sorted by key."""
    table = pd.DataFrame(list(results)).pipe(
        lambda found: found.reindex(columns=found.columns.union(RESULT_FIELDS, sort=False))
    )
    for label in ("preset", "engine"):
        if label in table and table[label].nunique() > 1:
            raise InputError(f"results of different {label}s cannot be fitted or ranked together")
    table = table.astype(dict.fromkeys((*INPUTS, *QUANTITIES, "delta"), float))
    table["parent"] = table["parent"].where(table["parent"].notna(), table["formula"])
    table["usable"] = table["usable"].eq(True) & (table[list(PRIORS)] > 0).all(axis=1)
    return table.sort_values("key", ignore_index=True)


def forecast(
    compounds: Iterable[Compound], results: Iterable[Record] = (), merit: Merit = DEFAULT_MERIT
) -> list[dict[str, Any]]:
    """The prediction for each of these compounds, whether or not it would be ranked."""
    known = result_table(results)
    table = _predict(_describe(compounds), Predictor(known[known["usable"]]))
    return _mark(table, merit).to_dict("records")


def rank_candidates(
    results: Iterable[Record] = (), space: SearchSpace | None = None, merit: Merit = DEFAULT_MERIT
) -> Ranking:
    """Rank a search space, with the computed value of each compound that has one.

    Every usable result in the space's range of doping takes part, unless the space has its own
    lists of ions, mixtures or pressures: then only those of its parents and pressures do.

    >>> ranking = rank_candidates()
    >>> ranking.source.startswith("the published formulas")
    True
    """
    known = result_table(results)
    predictor = Predictor(known[known["usable"]])
    space = space or SearchSpace()
    candidates = _describe_space(space)
    predicted = _predict(_open_candidates(candidates, known), predictor)
    in_range = predictor.results["delta"].between(
        min(space.dopings) - 1e-6, max(space.dopings) + 1e-6
    )
    computed = predictor.results.loc[in_range, [*_DESCRIPTION, *QUANTITIES]]
    if space != SearchSpace(dopings=space.dopings):  # the user has narrowed the search
        searched = computed["parent"].isin(candidates["parent"])
        computed = computed[searched & computed["pressure"].isin(space.pressures)]
    for name in QUANTITIES:
        exact = dict.fromkeys((f"{name}_low", f"{name}_high"), computed[name])
        computed = computed.assign(**exact, **{f"{name}_spread": 0.0})
    computed = computed.assign(source="computed", extrapolation="")
    parts = [part for part in (predicted, computed) if len(part)] or [predicted]
    table = pd.concat(parts, ignore_index=True)

    series = _series(table)
    best, ranks = _best_of_each(merit.moment(table), series)
    others = [
        _best_of_each(Merit(target, merit.width).moment(table), series)[1]
        for target in SENSITIVITY_TARGETS
    ]
    table = _mark(table.iloc[best], merit)
    table.insert(0, "rank", ranks)
    table["rank_best"] = np.min([ranks, *others], axis=0)
    table["rank_worst"] = np.max([ranks, *others], axis=0)
    table["pareto"] = pareto_front(
        table["abs_t1"].to_numpy(), np.abs(table["u"].to_numpy() - merit.target)
    )
    return Ranking(table.sort_values("rank", ignore_index=True), predictor.source, merit)


def select_batch(
    results: Iterable[Record],
    space: SearchSpace | None,
    size: int,
    *,
    merit: Merit = DEFAULT_MERIT,
    exploration: float = 1.0,
    beyond_only: bool = False,
    skip: Collection[str] = (),
    first: Collection[str] = (),
) -> list[dict[str, Any]]:
    """Forecasts of up to `size` compounds to compute next; `parse_formula` reads their `key`.

    A compound scores its merit plus `exploration` standard deviations of it. Each pick takes
    away the uncertainty that it shares with its neighbours, and a parent is picked twice only
    when no other is left. Keys in `skip` are not picked, and those in `first` before all others.
    """
    if size < 1 or not 0 <= exploration <= 100:
        raise InputError("a batch needs a size of 1 or more and an exploration of 0 to 100")
    known = result_table(results)
    candidates = _open_candidates(_describe_space(space or SearchSpace()), known)
    table = _predict(candidates[~candidates["key"].isin(skip)], Predictor(known[known["usable"]]))
    deviation = merit.deviation(table)
    table = _mark(table, merit)
    available = table["beyond_training_set"].to_numpy() | (not beyond_only)
    points, series = Points.of(table), _series(table)
    turn = np.where(table["key"].isin(first), -np.inf, 0.0)  # the lowest are next in line
    picks = []
    for _ in range(min(size, available.sum())):
        first_in_line = available & (turn == turn[available].min())
        scores = table["merit"].to_numpy() + exploration * deviation
        pick = int(np.where(first_in_line, scores, -np.inf).argmax())
        picks.append(pick)
        available[pick] = False
        turn += series == series[pick]
        shared = Covariances(points, Points.of(table.iloc[[pick]])).similarity()[:, 0]
        deviation = deviation * np.sqrt((1 - shared**2).clip(0, None))
    return table.iloc[picks].to_dict("records")


def pareto_front(gain: Array, cost: Array) -> NDArray[np.bool_]:
    """True where no other point has at least this gain at no more cost, and is better in one."""
    points, inverse = np.unique(np.column_stack([cost, -gain]), axis=0, return_inverse=True)
    best_before = np.minimum.accumulate(np.concatenate([[np.inf], points[:, 1]]))[:-1]
    return (points[:, 1] < best_before)[inverse]


def _describe(compounds: Iterable[Compound]) -> pd.DataFrame:
    rows = (tuple(compound.record().values()) for compound in compounds)
    return pd.DataFrame(rows, columns=TRAINING_TABLE.columns).astype(TRAINING_TABLE.dtypes)


def _describe_space(space: SearchSpace) -> pd.DataFrame:
    """`_describe(space.candidates())`, without making an object for every pressure."""
    ambient = _describe(space.compositions())
    table = ambient.loc[ambient.index.repeat(len(space.pressures))].reset_index(drop=True)
    suffixes = [pressure_suffix(pressure) for pressure in space.pressures]
    return table.assign(
        key=table["formula"] + suffixes * len(ambient),
        pressure=np.tile(space.pressures, len(ambient)),
    )


def _series(table: pd.DataFrame) -> NDArray[np.intp]:
    """A number that the dopings of one parent at one pressure share."""
    return table.groupby(["parent", "pressure"], sort=False).ngroup().to_numpy()


def _open_candidates(table: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Those not yet computed. A doping shares the one-band verdict of the nearest computed one."""
    table = table[~table["key"].isin(known["key"])]
    judged = known[known["usable"] | known["not_one_band"].notna()]
    if judged["usable"].all():
        return table
    pairs = table.merge(judged, on=["parent", "pressure"], suffixes=("", "_judged"))
    pairs["gap"] = (pairs["delta"] - pairs["delta_judged"]).abs().round(6)
    nearest = pairs.sort_values(["gap", "usable"]).drop_duplicates("key")
    return table[~table["key"].isin(nearest.loc[~nearest["usable"], "key"])]


def _predict(table: pd.DataFrame, predictor: Predictor) -> pd.DataFrame:
    fitted = [predictor.fitted[name] for name in ("abs_t1", "v", "R")]
    return table.join(predictor.predict(table)).assign(
        source="fitted" if any(fitted) else "published formulas",
        extrapolation=predictor.extrapolation(table),
    )


def _mark(table: pd.DataFrame, merit: Merit) -> pd.DataFrame:
    trained = table["parent"].isin(TRAINING_TABLE["parent"]) & (table["pressure"] == 0)
    return table.assign(
        merit=merit.moment(table),
        tc_ceiling=TC_CEILING_PER_EV * table["abs_t1"],
        tolerance_factor=tolerance_factor(table["R_A"].to_numpy(), table["R_X"].to_numpy()),
        beyond_training_set=~trained,
    ).drop(columns=[f"{name}_spread" for name in QUANTITIES])


def _best_of_each(merits: Array, series: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
    """For each series of dopings, the row of its highest merit and its rank by that."""
    order = np.argsort(-merits, kind="stable")
    _, first = np.unique(series[order], return_index=True)
    return order[first], first.argsort().argsort() + 1
