"""|t1|, v, R, u and a of a compound that has not been computed, with 90 % intervals."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.linalg import norm
from threadpoolctl import ThreadpoolController

from screening.chemistry import V1_NAMES
from screening.hde.terms import Array
from screening.models.covariance import Covariances, Points
from screening.models.process import Prior, Process
from screening.models.published import (
    POWER_OF_A,
    TRAINING_TABLE,
    best_published_value,
    log_pressure_factor,
    published_value,
)

# The others are modelled at a given a, without the power of a that they are known to follow.
PRIORS = {
    "a": Prior(typical=3.87, trend=0.025, noise=0.0005, formula_error=0.008),
    "abs_t1": Prior(typical=0.49, trend=0.02, noise=0.002, formula_error=0.025),
    "v": Prior(typical=15.0, trend=0.025, noise=0.002, formula_error=0.025),
    "R": Prior(
        typical=0.28,
        trend=0.05,
        noise=0.005,
        formula_error=0.075,
        # Screening depends on an ion's levels, which its radius hardly tells.
        emphasis={
            "series' own level and slope": 4,
            "series' answer to doping": 2,
            "parent": 2,
            "parent's answer to doping": 2,
        },
    ),
}
INPUTS = (*V1_NAMES, "pressure")
MIN_PARENTS = 4  # with fewer, cross-validation cannot tell a fit from luck
MAX_FITTED_ROWS = 400
Z_90 = 1.6448536269514722

# The published formulas have seen the training parents: left out, Eq. 2 errs 1.5 times as much.
_FORMULA_HANDICAP = 1.5
_MISS_RANGE = 0.1  # Å of R_A, over which a formula's miss carries to neighbours
_MISS_SCATTER = 0.03  # the share of a miss's variance that neighbours do not have in common
_CHUNK = 100_000  # matrix elements at a time, so that the temporaries stay in the cache
# The matrices are small: on several threads, NumPy's and SciPy's BLAS only wait for each other.
_on_one_thread = ThreadpoolController().wrap(limits=1)


class Predictor:
    """Fitted to usable results of one preset: a table with `parent`, `INPUTS`, a and the others.

    A quantity follows its published formula until `MIN_PARENTS` parents are computed and a
    Gaussian process predicts left-out parents as well as the formula would. `fitted` says which.
    The formulas say nothing to the process about the parents in `withheld`.
    """

    @_on_one_thread
    def __init__(self, results: pd.DataFrame, withheld: Collection[str] = ()) -> None:
        self.results = results
        rows = spread_out(results)
        # A formula has nothing to add to a parent that is computed at all its three dopings.
        names = TRAINING_TABLE["n_AB"].round(6).astype(str) + TRAINING_TABLE["parent"]
        ambient = rows[rows["pressure"] == 0]
        known = names.isin(ambient["n_AB"].round(6).astype(str) + ambient["parent"].astype(str))
        complete = known.groupby(TRAINING_TABLE["parent"]).transform("all")
        anchors = TRAINING_TABLE[~complete & ~TRAINING_TABLE["parent"].isin(withheld)]
        inputs = pd.DataFrame(
            np.vstack([anchors[list(INPUTS)], rows[list(INPUTS)]]), columns=INPUTS, dtype=float
        )
        self._points = Points.of(inputs)
        covariances = Covariances(self._points, self._points)
        groups, parents = pd.factorize(rows["parent"])

        self.fitted: dict[str, bool] = {}
        self._processes: dict[str, Process] = {}
        self._widening: dict[str, float] = {}
        self._miss_weights: dict[str, Array] = {}
        own = slice(len(anchors), None)
        kinship = covariances.similarity(_MISS_RANGE)[own, own] + _MISS_SCATTER * np.eye(len(rows))
        logs = {
            name: np.log(
                np.concatenate([best_published_value(name, anchors), rows[name]], dtype=float)
            )
            for name in PRIORS
            if name in results
        }
        residuals = {}
        for name, y in logs.items():
            misses = y[own] - np.log(published_value(name, rows))
            weights = np.linalg.solve(kinship, misses)
            self._miss_weights[name] = np.concatenate([np.zeros(len(anchors)), weights])
            y = y - _prior_mean(name, inputs, logs["a"])
            process = Process(covariances, y, len(anchors), PRIORS[name])
            self._processes[name], self.fitted[name], self._widening[name] = process, False, 1.0
            if len(parents) >= MIN_PARENTS:
                residuals[name], deviations = process.held_out(groups)
                errors = residuals[name] + POWER_OF_A.get(name, 0) * residuals["a"]
                self.fitted[name] = bool(norm(errors) < _FORMULA_HANDICAP * norm(misses))
                needed = np.sqrt(np.mean((residuals[name] / deviations) ** 2))
                self._widening[name] = max(1.0, float(needed))

    @property
    def source(self) -> str:
        """Where predictions come from, in words."""
        rows, parents = len(self.results), self.results["parent"].nunique()
        count = f"{rows} computed compound{'s' * (rows != 1)}"
        count += f" of {parents} parents" if 1 < parents < rows else ""
        names = [name for name in self.fitted if name != "a"]
        published = [name for name in names if not self.fitted[name]]
        if published == names:
            reason = f"a fit to {count} predicts no better"
            if parents < MIN_PARENTS:
                reason = f"a fit needs {MIN_PARENTS} parents; so far {count}"
            scaled = ", scaled towards nearby results" if rows else ""
            return f"the published formulas for |t1|, v and R{scaled} ({reason})"
        rest = f", and the published formula for {' and '.join(published)}" if published else ""
        count = f"{MAX_FITTED_ROWS} of {count}" if rows > MAX_FITTED_ROWS else count
        return f"a Gaussian process fitted to {count}{rest}".replace("abs_t1", "|t1|")

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each quantity's median, `_low` and `_high` (90 %), and `_spread` (σ of its logarithm).

        `table` needs `INPUTS`. Near a computed compound, a published formula is scaled towards it.
        """
        # A logarithm is a stack of its mean and of what each independent error adds at 1 σ.
        logs: dict[str, Array] = {}
        of_a = np.zeros((1 + 2 * len(PRIORS), len(table)))
        for index, (name, (mean, spread, shift)) in enumerate(self._posterior(table).items()):
            stack = POWER_OF_A.get(name, 0) * of_a
            stack[0] = mean + _prior_mean(name, table, of_a[0])
            stack[1 + 2 * index] = spread * self._widening[name]
            if name == "a":
                of_a = stack.copy()
            if not self.fitted[name]:
                formula = np.log(published_value(name, table)) + shift
                stack[0], stack[2 + 2 * index] = formula, formula - stack[0]
            logs[name] = stack
        if {"abs_t1", "v", "R"} <= set(logs):
            logs["U"] = logs["v"] + logs["R"]
            logs["u"] = logs["U"] - logs["abs_t1"]
        columns = {}
        for name, stack in logs.items():
            mean, spread = stack[0], norm(stack[1:], axis=0)
            columns[name] = np.exp(mean)
            columns[f"{name}_low"] = np.exp(mean - Z_90 * spread)
            columns[f"{name}_high"] = np.exp(mean + Z_90 * spread)
            columns[f"{name}_spread"] = spread
        return pd.DataFrame(columns, index=table.index)

    def extrapolation(self, table: pd.DataFrame) -> list[str]:
        """The inputs of each row that lie outside what the training set and results span.

        A range counts only within a family: with or without A′, oxide or halide.
        """
        known = np.vstack([TRAINING_TABLE[list(INPUTS)], self.results[list(INPUTS)]]).astype(float)
        asked = table[list(INPUTS)].to_numpy(float)
        known_family, asked_family = (
            2 * rows[:, INPUTS.index("abs_Z_X")] + (rows[:, INPUTS.index("R_Aprime")] > 0)
            for rows in (known, asked)
        )
        outside = np.zeros(asked.shape, dtype=bool)
        outside[:, INPUTS.index("abs_Z_X")] = True  # stays so for a family with no data
        for family in np.unique(known_family):
            span, rows = known[known_family == family], asked_family == family
            low, high = span.min(axis=0) - 1e-9, span.max(axis=0) + 1e-9
            outside[rows] = (asked[rows] < low) | (asked[rows] > high)
        bits = 1 << np.arange(len(INPUTS))
        labels = [
            " ".join(name for name, bit in zip(INPUTS, bits, strict=True) if code & bit)
            for code in range(1 << len(INPUTS))
        ]
        return [labels[code] for code in outside @ bits]

    @_on_one_thread
    def _posterior(self, table: pd.DataFrame) -> dict[str, Array]:
        """Per quantity, (3, row): the process's mean and deviation, and the formula's miss."""
        logs = {name: np.zeros((3, len(table))) for name in self._processes}
        everything, step = Points.of(table), _CHUNK // len(self._points.r_a)
        for start in range(0, len(table), step):
            chunk = slice(start, start + step)
            points = Points(**{field: values[chunk] for field, values in vars(everything).items()})
            cross, own = Covariances(points, self._points), Covariances(points, points, True)
            kinship = np.empty(0) if all(self.fitted.values()) else cross.similarity(_MISS_RANGE)
            for name, process in self._processes.items():
                logs[name][:2, chunk] = process.predict(cross, own)
                if not self.fitted[name]:
                    logs[name][2, chunk] = kinship @ self._miss_weights[name]
        return logs


def _prior_mean(name: str, table: pd.DataFrame, log_a: Array) -> Array:
    typical = np.log(PRIORS[name].typical)
    if name == "a":
        return typical + log_pressure_factor(name, table)
    return typical + POWER_OF_A.get(name, 0) * (log_a - np.log(PRIORS["a"].typical))


def spread_out(results: pd.DataFrame) -> pd.DataFrame:
    """At most `MAX_FITTED_ROWS` rows, each the farthest from those before it."""
    if len(results) <= MAX_FITTED_ROWS:
        return results
    points = Points.of(results).trend
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < MAX_FITTED_ROWS:
        offsets = points - points[chosen[-1]]
        gaps = np.minimum(gaps, np.einsum("ij,ij->i", offsets, offsets))
        gaps[chosen[-1]] = -1
        chosen.append(int(gaps.argmax()))
    return results.iloc[sorted(chosen)]
