import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from screening.chemistry import TRAINING_SET, SearchSpace, parse_formula
from screening.errors import InputError
from screening.models import Merit, forecast, rank_candidates, select_batch
from screening.models.ranking import pareto_front

SMALL = SearchSpace(a_prime=["none", "Hg"], a=["Ca", "Sr", "Y", "La"], x=["O"], mixtures=[0.5])


@pytest.mark.parametrize("u", [7.5, 8.5, 9.5])
def test_merit_is_the_mean_over_sampled_predictions(u):
    shared, own = np.random.default_rng(0).normal(size=(2, 400_000))
    errors = {"abs_t1": 0.05 * shared, "U": 0.02 * shared + 0.04 * own}
    errors["u"] = errors["U"] - errors["abs_t1"]
    merits = 0.5 * np.exp(errors["abs_t1"] - (u * np.exp(errors["u"]) - 8.5) ** 2 / (2 * 0.5**2))
    spreads = {f"{name}_spread": error.std() for name, error in errors.items()}
    row = pd.DataFrame([{"abs_t1": 0.5, "u": u} | spreads])
    assert Merit().moment(row)[0] == pytest.approx(merits.mean(), abs=0.005)
    assert Merit().deviation(row)[0] == pytest.approx(merits.std(), abs=0.01)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_the_pareto_front_by_brute_force(points):
    expected = [
        not any(g >= gain and c <= cost and (g, c) != (gain, cost) for g, c in points)
        for gain, cost in points
    ]
    assert list(pareto_front(*np.array(points, dtype=float).T)) == expected


def test_each_parent_stands_once_at_its_best_doping():
    def ranked(merit):
        everything = pd.DataFrame(forecast(SMALL.candidates(), merit=merit))
        return everything.sort_values("merit", ascending=False).drop_duplicates("parent")

    table = rank_candidates(space=SMALL).table
    assert list(table["key"]) == list(ranked(Merit())["key"])
    assert list(table["rank"]) == [1, 2, 3, 4, 5, 6]
    places = [list(ranked(Merit(7.7 + step / 10))["parent"]) for step in range(9)]
    for row in table.itertuples():
        ranks = [order.index(row.parent) + 1 for order in places]
        assert (row.rank_best, row.rank_worst) == (min(ranks), max(ranks))
        assert row.tc_ceiling == pytest.approx(0.16 * row.abs_t1 * 0.13 / 8.617333e-5)


def test_a_space_under_pressure_is_predicted_like_its_compounds():
    space = SearchSpace(a=["La", "Ba"], dopings=0.1, pressures=(0, 2.5))
    expected = {row["key"]: row for row in forecast(space.candidates())}
    for row in rank_candidates(space=space).document()["candidates"]:
        own = expected.pop(row["key"])
        assert {name: row[name] for name in own} == pytest.approx(own)
    assert not expected


def test_a_computed_compound_stands_with_its_own_values(results):
    known = results("La1.85Sr0.15CuO4@5GPa", abs_t1=0.6, u=8.5) + results("Y2CuO4", u=8.5)
    table = rank_candidates(known).table
    best = table.iloc[0]
    assert (best["key"], best["source"], best["merit"]) == (
        "La1.85Sr0.15CuO4@5GPa",
        "computed",
        0.6,
    )
    assert best["u_low"] == best["u_high"] == 8.5
    assert "Y2CuO4" not in set(table["key"])  # an insulator
    assert set(rank_candidates(known, SMALL).table["pressure"]) == {0}


def test_unusable_results_move_nothing_and_are_not_ranked(results):
    wild = {"abs_t1": 0.1, "usable": False}
    known = results("Y1.9Sr0.1CuO4", **wild, not_one_band="a second band crosses")
    known += results("La1.9Ba0.1CuO4", **wild, excluded="doubtful")
    before, after = (rank_candidates(r, SMALL).table.set_index("key") for r in ([], known))
    assert "Y2CuO4" not in set(after["parent"])
    assert "La1.85Ba0.15CuO4" in after.index
    kept = after.index.intersection(before.index)
    assert len(kept) == 4
    assert list(after.loc[kept, "merit"]) == pytest.approx(list(before.loc[kept, "merit"]))


def test_a_space_with_nothing_left_is_empty(results):
    space = SearchSpace(a_prime="none", a="Y", x="O", dopings=0.1)
    known = results("Y1.9Sr0.1CuO4", usable=False, excluded="doubtful")
    assert rank_candidates(known, space).document()["candidates"] == []
    assert select_batch(known, space, 3) == []


@pytest.mark.parametrize("label", ["preset", "engine"])
def test_schemes_never_mix(results, label):
    with pytest.raises(InputError, match=label):
        rank_candidates(results("La2CuO4") + results("Y2CuO4", **{label: "other"}))


@pytest.mark.parametrize("count", [0, 3, 10])
def test_the_best_new_candidate_is_no_wild_extrapolation(results, count):
    known = results(*(compound.key for compound in TRAINING_SET[1::3][:count]))
    (best,) = select_batch(known, None, 1, exploration=0, beyond_only=True)
    assert best["beyond_training_set"]
    assert parse_formula(best["key"]).x in ("O", "F", "Cl")
    assert best["tolerance_factor"] > min(compound.tolerance_factor for compound in TRAINING_SET)
    assert 0.4 < best["abs_t1"] < 0.6


def test_batches():
    def keys(size, **settings):
        return [pick["key"] for pick in select_batch([], SMALL, size, **settings)]

    greedy = keys(6, exploration=0)
    assert greedy == list(rank_candidates(space=SMALL).table["key"])
    assert sorted(keys(99)) == sorted(compound.key for compound in SMALL.candidates())
    assert greedy[0] not in keys(99, skip=[greedy[0]])
    assert keys(1, first=[greedy[-1]]) == greedy[-1:]


def test_exploration_leaves_what_is_known(results):
    known = results(*(compound.key for compound in TRAINING_SET))

    def uncertainty(exploration):
        picks = select_batch(known, None, 4, exploration=exploration)
        return np.mean([pick["u_high"] - pick["u_low"] for pick in picks])

    assert uncertainty(5) > 1.5 * uncertainty(0)
