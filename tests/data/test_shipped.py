"""The shipped results, against published numbers and their own arrays."""

import numpy as np
import pandas as pd
import pytest

from screening.chemistry import TRAINING_SET
from screening.chemistry.iron import read_layers
from screening.data import IRON, shipped_forecasts, shipped_results, shipped_tasks
from screening.flows.families import FAMILIES
from screening.flows.iron import read_iron
from screening.stores.arrays import read_model, unpack

TASKS = shipped_tasks()
STANDARD = {t.formula: t for t in TASKS if t.preset == "standard" and not t.pressure}


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.task_id)
def test_a_result_has_the_settings_of_its_preset(task):
    assert task.settings == FAMILIES[task.family].presets[task.preset].recorded()


def test_the_headline_values_are_those_of_the_arrays():
    for task, packed in shipped_results():
        model = read_model(unpack(packed))
        repulsion = model.interactions.screened.at((0, 0, 0)).real.diagonal().mean()
        stored = task.v4["U" if task.family == "cuprate" else "U_mean"]
        assert stored == pytest.approx(repulsion, abs=1e-3), task.key


@pytest.mark.parametrize("formula", ["La2CuO4", "HgBa2CuO4"])
def test_cuprates_match_the_published_table(formula, shared_data):
    published = pd.read_csv(shared_data / "hde_cuprates_36.csv", index_col="formula").loc[formula]
    ours = STANDARD[formula].record()
    assert ours["a"] == pytest.approx(published["a"], rel=0.005)
    for name in ("abs_t1", "abs_t_xp"):
        assert ours[name] == pytest.approx(published[name], rel=0.02)


def test_the_whole_training_set_matches_the_published_table(shared_data):
    published = pd.read_csv(shared_data / "hde_cuprates_36.csv", index_col="formula")
    ours = pd.DataFrame([STANDARD[name].record() for name in published.index], published.index)
    for name, limit in {"a": 0.003, "abs_t1": 0.015, "abs_t_xp": 0.015}.items():
        assert np.sqrt(np.mean((ours[name] / published[name] - 1) ** 2)) < limit, name
    assert np.sqrt(np.mean((ours["delta_E_xp"] - published["delta_E_xp"]) ** 2)) < 0.1


@pytest.mark.parametrize("key", ["La2CuO4", "Y1.9Sr0.1CuO4@20GPa"])
def test_the_papers_preset_confirms_the_standard_one(key):
    records = {(task.key, task.preset): task.record() for task in TASKS}
    paper, standard = (records[key, preset] for preset in ("paper", "standard"))
    assert standard["abs_t1"] == pytest.approx(paper["abs_t1"], rel=0.01)
    assert standard["u"] == pytest.approx(paper["u"], rel=0.03)


def test_every_new_cuprate_was_forecast():
    training = {compound.key for compound in TRAINING_SET}
    cuprates = {t.key for t in TASKS if (t.family, t.preset) == ("cuprate", "standard")}
    assert training <= cuprates
    assert cuprates - training <= {forecast["key"] for forecast in shipped_forecasts()}


@pytest.mark.parametrize(
    ("mixture", "ends"),
    [
        ("La0.9Y0.9Ba0.1Sr0.1CuO4", ["La1.8Ba0.2CuO4", "Y1.8Sr0.2CuO4"]),
        ("Y0.9Sc0.9Sr0.1Ca0.1CuO4", ["Y1.8Sr0.2CuO4", "Sc1.8Ca0.2CuO4"]),
        ("Ba0.9Sr0.9Cs0.1Rb0.1CuO2F2", ["Ba1.8Cs0.2CuO2F2", "Sr1.8Rb0.2CuO2F2"]),
    ],
)
def test_a_mixture_follows_vegards_law(mixture, ends):
    mean = np.mean([STANDARD[end].v2["a"] for end in ends])
    assert STANDARD[mixture].v2["a"] == pytest.approx(mean, rel=0.005)


def test_screening_is_smooth_where_two_bands_meet_at_a_mesh_point():
    """They do at (π, 0) in the Ba fluoride."""
    series = ["Ba0.9Sr0.9Cs0.1Rb0.1CuO2F2", "Ba1.35Sr0.45Cs0.15Rb0.05CuO2F2", "Ba1.8Cs0.2CuO2F2"]
    half, quarter, pure = (STANDARD[formula].v4["R"] for formula in series)
    assert pure == pytest.approx(2 * quarter - half, rel=0.01)


def test_every_iron_structure_has_a_faithful_model():
    files = sorted(IRON.glob("*.cif"))
    assert {read_layers(file).family for file in files} == {"11", "111", "122", "1111", "42622"}
    for subject in map(read_iron, files):
        task = STANDARD[subject.formula]
        assert task.key == subject.key
        assert task.v3["band_error"] < 0.05, task.key
        assert task.v3["atom_difference"] < 0.005, task.key


def test_iron_correlations_are_the_published_ones():
    ratios = {name: task.v4["U_over_t"] for name, task in STANDARD.items() if "U_over_t" in task.v4}
    assert ratios["FeSe"] == pytest.approx(10.11, rel=0.1)
    assert ratios["LaFePO"] < 7
    assert np.all(np.diff([ratios[name] for name in ("LaFePO", "LaFeAsO", "FeSe")]) > 0)
