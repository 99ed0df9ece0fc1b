"""The predictor's errors and intervals, against the shipped calculations."""

import numpy as np
import pandas as pd
import pytest

from screening.builders import Scheme
from screening.chemistry import TRAINING_SET, SearchSpace
from screening.models import Predictor, cross_validate, prediction_errors, result_table
from screening.models.covariance import Covariances, Points
from screening.models.predictor import INPUTS


@pytest.fixture(scope="module")
def shipped():
    return result_table(Scheme().shipped()).query("usable")


@pytest.fixture(scope="module")
def training(shipped):
    return shipped[shipped["key"].isin([compound.key for compound in TRAINING_SET])]


def errors_by_quantity(predicted, computed):
    return pd.DataFrame(prediction_errors(predicted, computed)).set_index("quantity")


def test_left_out_training_parents(training):
    errors = errors_by_quantity(cross_validate(training), training)
    assert errors.loc["abs_t1", "rms_error"] < 0.009
    assert errors.loc[["abs_t1", "v", "R", "u"], "coverage"].between(0.80, 0.97).all()


def test_intervals_hold_when_every_compound_with_an_ion_is_left_out(shipped):
    predictions = []
    for ion in ("Sc", "La", "Mg", "Ca", "Ba", "F", "Cl", "S"):
        has_ion = shipped["elements"].map(lambda elements, ion=ion: ion in elements)
        predictor = Predictor(shipped[~has_ion], withheld=set(shipped.loc[has_ion, "parent"]))
        predictions.append(predictor.predict(shipped.loc[has_ion, list(INPUTS)]))
    predicted = pd.concat(predictions)
    computed = shipped.loc[predicted.index].reset_index()
    errors = errors_by_quantity(predicted.reset_index(), computed)
    assert (errors["coverage"] >= 0.8).all()


def test_one_sulfide_does_not_settle_the_others(shipped, training):
    sulfides = shipped[shipped["parent"].str.fullmatch(r"(La|Y|Sc|[\d.])+CuO2S2")]
    assert len(sulfides) >= 3
    for known in sulfides.index:
        rest = sulfides.drop(known)
        predicted = Predictor(shipped.loc[[*training.index, known]]).predict(rest[list(INPUTS)])
        for name in ("a", "abs_t1", "u"):
            sigmas = np.log(rest[name] / predicted[name]) / predicted[f"{name}_spread"]
            assert sigmas.abs().max() < 3, (shipped.loc[known, "key"], name)


def test_every_part_of_the_covariance_is_one():
    compounds = SearchSpace(dopings=(0, 0.15, 0.3), pressures=(0, 40)).candidates()
    table = pd.DataFrame([compound.record() for compound in compounds]).sample(80, random_state=0)
    points = Points.of(table)
    diagonals = Covariances(points, points, diagonal=True).parts
    for part, diagonal in zip(Covariances(points, points).parts, diagonals, strict=True):
        assert part == pytest.approx(part.T)
        assert part.diagonal() == pytest.approx(diagonal)
        assert np.linalg.eigvalsh(part).min() > -1e-8
