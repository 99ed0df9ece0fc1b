"""The error of |t1| on the author's 36 compounds, leaving out one parent with all its dopings.

python benchmarks/prediction.py PATH/hde_cuprates_36.csv
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from screening.chemistry import V1_NAMES, parse_formula
from screening.hde import fit_hde
from screening.models import Predictor, cross_validate, prediction_errors
from screening.models.published import PUBLISHED

Method = Callable[[pd.DataFrame, pd.DataFrame], ArrayLike]
V1 = list(V1_NAMES)


def hde(generations: int) -> Method:
    return lambda known, asked: fit_hde(known, "abs_t1", V1, generations=generations)(asked)


def chained_hde(known: pd.DataFrame, asked: pd.DataFrame) -> ArrayLike:
    a = fit_hde(known, "a", V1, generations=4)(asked)
    v3 = {
        "abs_t_xp": fit_hde(known, "abs_t_xp", ["a"], generations=1)({"a": a}),
        "delta_E_xp": fit_hde(known, "delta_E_xp", V1, generations=5)(asked),
    }
    return fit_hde(known, "abs_t1", list(v3), generations=2)(v3)


def scikit_learn(estimator: object) -> Method:
    pipeline = make_pipeline(StandardScaler(), estimator)
    return lambda known, asked: pipeline.fit(known[V1], known["abs_t1"]).predict(asked[V1])


def rms_mev(errors: ArrayLike) -> str:
    return f"{1000 * np.sqrt(np.mean(np.square(errors))):.1f} meV"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    given = pd.read_csv(parser.parse_args().table)
    table = pd.DataFrame([parse_formula(formula).record() for formula in given["formula"]])
    table = table.join(given[["a", "abs_t_xp", "delta_E_xp", "abs_t1"]])

    held_out = cross_validate(table)
    coverage = prediction_errors(held_out, table)[0]["coverage"]
    errors = held_out["abs_t1"] - table["abs_t1"]
    print(f"this predictor: {rms_mev(errors)}; its 90 % intervals cover {coverage:.0%}")
    for parent, own in errors.groupby(table["parent"]):
        print(f"    {parent}: {rms_mev(own)}")

    kernel = ConstantKernel() * RBF() + WhiteKernel(1e-4, "fixed")
    for name, method in {
        "HDE, 2 generations": hde(2),
        "HDE, 4 generations": hde(4),
        "HDE chained through V2 and V3": chained_hde,
        "linear regression": scikit_learn(LinearRegression()),
        "plain Gaussian process": scikit_learn(GaussianProcessRegressor(kernel, normalize_y=True)),
    }.items():
        misses = [
            method(table.drop(own.index), own[V1]) - own["abs_t1"]
            for _, own in table.groupby("parent")
        ]
        print(f"{name}: {rms_mev(np.concatenate(misses))}")

    print("with one doping of a few parents computed, on the other parents (100 draws):")
    random = np.random.default_rng(0)
    for count in (2, 4, 6, 8, 10):
        draws = []
        for _ in range(100):
            shuffled = table.sample(frac=1, random_state=random)
            known = shuffled.drop_duplicates("parent")[:count]
            rest = table[~table["parent"].isin(known["parent"])]
            draws.append(Predictor(known).predict(rest).join(rest[V1]).assign(truth=rest["abs_t1"]))
        rows = pd.concat(draws)
        coverage = rows["truth"].between(rows["abs_t1_low"], rows["abs_t1_high"]).mean()
        print(
            f"    {count} parents: {rms_mev(rows['abs_t1'] - rows['truth'])}, covering "
            f"{coverage:.0%}; Eq. 2: {rms_mev(PUBLISHED['2'](rows) - rows['truth'])}"
        )


if __name__ == "__main__":
    main()
