import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

from screening.chemistry import TRAINING_SET, SearchSpace, parse_formula
from screening.models import (
    Predictor,
    cross_validate,
    doping_quadratics,
    forecast,
    prediction_errors,
    refit_relations,
    result_table,
)
from screening.models.covariance import PARTS, Covariances, Points
from screening.models.predictor import MIN_PARENTS, PRIORS
from screening.models.process import LEVEL, SIZE_DOUBT, Process
from screening.models.published import PUBLISHED, TRAINING_TABLE

TRAINING = [compound.formula for compound in TRAINING_SET]


def test_left_out_parents_of_the_authors_table(authors_table):
    table = authors_table[["parent", "pressure", *TRAINING_TABLE.columns[5:], "a", "abs_t1"]]
    errors, _ = prediction_errors(cross_validate(table), table)
    assert errors["rms_error"] < 0.014
    assert 0.80 <= errors["coverage"] <= 0.97


def test_a_few_results_predict_better_than_the_published_formula(authors_table):
    random, ours, published = np.random.default_rng(0), [], []
    for _ in range(10):
        chosen = authors_table["parent"].isin(
            random.permutation(authors_table["parent"].unique())[:7]
        )
        computed = authors_table[chosen].groupby("parent").sample(1, random_state=random)
        rest = authors_table[~chosen]
        ours += list(Predictor(computed).predict(rest)["abs_t1"] - rest["abs_t1"])
        published += list(PUBLISHED["2"](rest) - rest["abs_t1"])
    assert np.linalg.norm(ours) < 0.9 * np.linalg.norm(published)


def test_a_left_out_parent_tells_its_fold_nothing(results):
    table = result_table(results(*TRAINING[::2]))
    altered, own = table.copy(), table["parent"] == "La2CuO4"
    altered.loc[own, list(PRIORS)] *= 1.3
    before, after = cross_validate(table), cross_validate(altered)
    pd.testing.assert_frame_equal(before[own], after[own])
    assert not np.allclose(before[~own], after[~own])


def test_held_out_residuals_equal_those_of_a_solve_without_the_group():
    points = Points.of(TRAINING_TABLE)
    covariances, y = Covariances(points, points), np.random.default_rng(0).normal(0, 0.03, 36)
    process = Process(covariances, y, 0, PRIORS["abs_t1"])
    matrix = np.linalg.inv(process._whiten.T @ process._whiten)
    residuals, _ = process.held_out(np.arange(36) // 3)
    predicted = matrix[:3, 3:] @ np.linalg.solve(matrix[3:, 3:], y[3:])
    assert residuals[:3] == pytest.approx(y[:3] - predicted)


@pytest.mark.parametrize("anchors", [0, 20])
def test_the_sizes_of_the_parts_are_the_most_probable(anchors):
    points, prior = Points.of(TRAINING_TABLE), PRIORS["abs_t1"]
    covariances, random = Covariances(points, points), np.random.default_rng(0)
    y = 0.05 * np.sin(8 * points.r_a) + random.normal(0, 0.003, 36)
    expected = prior.trend * np.array(list(PARTS.values()))

    def log_probability(sizes):
        matrix = LEVEL**2 + prior.noise**2 * np.eye(36)
        matrix += np.tensordot(sizes**2, covariances.parts, 1)
        total = norm.logpdf(np.log(sizes / expected), scale=SIZE_DOUBT).sum()
        if anchors:
            block = np.s_[:anchors, :anchors]
            matrix[block] += prior.formula_error**2 * covariances.formula_errors()[block]
            total -= multivariate_normal.logpdf(y[:anchors], cov=matrix[block])
        return total + multivariate_normal.logpdf(y, cov=matrix)

    best = np.sqrt(Process(covariances, y, anchors, prior)._variances)
    nudges = 1 + 0.03 * np.vstack([np.eye(len(PARTS)), -np.eye(len(PARTS))])
    assert log_probability(best) > max(map(log_probability, best * nudges))


def test_without_results_the_published_formulas_speak():
    (row,) = forecast([parse_formula("La1.9Ba0.1CuO4")])
    t1 = 0.534 - 0.000327 * (1.26**9.99 + 7.99 * 1.1879**7.76)
    v = 18.874 - 2.787 * 1.1879**0.92 * (1 + 87.90 * 2.95**-9.12)
    r = 4.224 - 3.906 * (2**0.01 + 0.00078 * 0.9**-9.99)
    values = [row[name] for name in ("abs_t1", "v", "R", "U", "u")]
    assert values == pytest.approx([t1, v, r, v * r, v * r / t1])
    assert (row["source"], row["extrapolation"]) == ("published formulas", "")


def test_a_formula_bends_towards_a_computed_neighbour(results):
    formulas = ["La1.85Ba0.15CuO4", "La1.5Y0.5CuO4", "Y2CuO4", "Ca2CuO2F2"]
    asked = list(map(parse_formula, formulas))
    plain, bent = (
        np.array([row["abs_t1"] for row in forecast(asked, known)])
        for known in ([], results("La1.9Ba0.1CuO4", abs_t1=0.49))
    )
    assert bent[0] == pytest.approx(0.49, abs=0.002)
    assert 0.49 < bent[1] < 0.5 < bent[2] < plain[2]
    assert bent[3] == pytest.approx(plain[3], abs=1e-3)


def test_the_fit_takes_over_with_enough_parents(results):
    parents = ["La2CuO4", "HgBa2CuO4", "Sr2CuO2Cl2", "Ca2CuO2F2", "Y2CuO4", "HgCa2CuO4"]
    few = Predictor(result_table(results(*parents[: MIN_PARENTS - 1])))
    assert few.source.startswith("the published formulas")
    assert "Gaussian process" in Predictor(result_table(results(*parents))).source


@pytest.mark.parametrize("count", [0, 2, 9, 36])
def test_predictions_stay_physical_far_from_the_data(results, count):
    space = SearchSpace(mixtures=(), dopings=(0, 0.3), pressures=(0, 30))
    known = results(*np.random.default_rng(count).permutation(TRAINING)[:count])
    table = pd.DataFrame(forecast(space.candidates(), known))
    assert table["abs_t1"].between(0.25, 0.8).all()
    assert table["R"].between(0.15, 0.4).all()
    assert table["v"].between(12, 18).all()
    assert ((table["u_low"] < table["u"]) & (table["u"] < table["u_high"])).all()
    marks = table.set_index("key")["extrapolation"]
    assert marks["Sr2CuO2Br2"] == "R_X"
    assert marks["HgMg2CuO4@30GPa"] == "R_A pressure"


def test_pressure_is_learnt(results):
    ambient = ["La2CuO4", "HgBa2CuO4", "Sr2CuO2Cl2", "Ca2CuO2F2", "Y2CuO4", "HgCa2CuO4"]
    known = results(*ambient, *(f"{formula}@20GPa" for formula in ambient[:4]))
    for result in known:  # an effect that no prior expects
        result["R"] *= 1 - 0.005 * result["pressure"]
    zero, squeezed = forecast(map(parse_formula, ["Y2CuO4", "Y2CuO4@20GPa"]), known)
    assert squeezed["R"] / zero["R"] == pytest.approx(0.9, abs=0.02)


def test_refits_of_the_authors_table_are_the_published_formulas(authors_table):
    relations = {row["equation"]: row for row in refit_relations(authors_table)}
    assert list(relations) == [str(number) for number in (*range(2, 6), *range(24, 39))]
    for equation in ("2", "24", "25", "26", "27", "30"):
        terms = relations[equation]["formula"]["generations"]
        published = [(t.variable, pytest.approx(t.alpha)) for t in PUBLISHED[equation].generations]
        assert [(term["variable"], term["alpha"]) for term in terms] == published
        assert relations[equation]["published_rms"] == pytest.approx(
            relations[equation]["rms"], abs=0.005
        )
    assert relations["5"]["note"] == "some results lack R"


def test_relations_leave_out_pressure_and_say_what_they_need(results):
    table = result_table(results("La2CuO4", "Y2CuO4", *(f"Y2CuO4@{p}GPa" for p in range(1, 9))))
    first = refit_relations(table)[0]
    assert (first["rows"], first["refitted"], first["note"]) == (2, None, "needs 6 results")


def test_the_quadratic_in_doping(results):
    table = result_table(results("La2CuO4", "La1.9Ba0.1CuO4", "La1.8Ba0.2CuO4", "Y2CuO4"))
    table["R"] = 0.3 - 0.1 * table["delta"] - 0.5 * table["delta"] ** 2
    (quadratic,) = doping_quadratics(table)
    assert [quadratic[name] for name in ("R0", "R1", "R2")] == pytest.approx([0.3, -0.1, -0.5])
