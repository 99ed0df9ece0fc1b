"""What the shipped results say: the refitted formulas, and the errors of the predictions.

python benchmarks/shipped.py
"""

import tempfile

import pandas as pd

from screening.builders import Scheme, check_forecasts
from screening.chemistry import TRAINING_SET
from screening.models import (
    Predictor,
    cross_validate,
    prediction_errors,
    refit_relations,
    result_table,
)
from screening.stores import Project

EQUATIONS = ("2", "3", "4", "5")
LEFT_OUT_IONS = ("Mg", "Ca", "Sr", "Ba", "Sc", "Y", "La", "Cd", "Zn", "S", "F", "Cl", "Br")
SIDES = ("predicted", "computed")
# These had no part in the choice of the predictor's form and priors.
UNSEEN = (
    "Ca1.8K0.2CuO2Br2",
    "Sr1.9Rb0.1CuO2Br2",
    "Mg1.8Na0.2CuO2F2",
    "Y0.95Sc0.95Sr0.05Ca0.05CuO2S2",
    "Hg0.9Au0.1Ca2CuO2S2",
    "Hg0.9Au0.1Mg2CuO4",
    "Cd0.9Ag0.1Ba2CuO4",
    "Cd0.8Ag0.2Ca2CuO4",
    "Zn0.9Cu0.1Sr2CuO4",
    "Zn0.8Cu0.2Ba2CuO4",
)


def show(title: str, records: list[dict]) -> None:
    print(f"\n{title}\n{pd.DataFrame(records).round(4).to_string(index=False)}")


def main() -> None:
    results = result_table(Scheme().shipped()).query("usable")
    training = results[results["key"].isin([compound.key for compound in TRAINING_SET])]
    for relation in refit_relations(training):
        if relation["equation"] in EQUATIONS:
            print(
                f"Eq. {relation['equation']}, f at 15 generations {relation['final_fitness']:.3f}"
            )
            print(f"    published, RMS {relation['published_rms']:.4f}: {relation['published']}")
            print(f"    ours,      RMS {relation['rms']:.4f}: {relation['refitted']}")

    show("Left-out parents", prediction_errors(cross_validate(training), training))

    ions = results["elements"].explode()
    without = [
        Predictor(results.drop(own.index), withheld=set(own["parent"])).predict(own)
        for own in (results.loc[ions.index[ions == ion]] for ion in LEFT_OUT_IONS)
    ]
    predicted = pd.concat(without)
    computed = results.loc[predicted.index].reset_index()
    show("Left-out ions", prediction_errors(predicted.reset_index(), computed))

    unseen = results[results["key"].isin(UNSEEN)]
    predicted = Predictor(results.drop(unseen.index)).predict(unseen)
    show("The unseen compounds, from all the others", prediction_errors(predicted, unseen))

    with tempfile.TemporaryDirectory() as folder, Project.init(folder) as project:
        checked = check_forecasts(project)
    show("The campaign's stored forecasts", checked["errors"])
    show(
        "Each of them",
        [
            {"key": row["key"]}
            | {f"{side} {name}": row[side][name] for name in ("a", "abs_t1", "u") for side in SIDES}
            for row in checked["compounds"]
        ],
    )


if __name__ == "__main__":
    main()
