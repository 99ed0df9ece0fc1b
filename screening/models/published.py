"""The formulas of Morée and Arita, Phys. Rev. B 110, 014502 (2024), by equation number."""

import numpy as np
import pandas as pd

from screening.chemistry import TRAINING_SET
from screening.chemistry.geometry import compression
from screening.hde import Formula, Generation
from screening.hde.terms import Array

_TIMES, _PLUS = 0, 1  # β: a term multiplies the descriptor or adds to it


def _formula(
    target: str,
    k0: float,
    k1: float,
    first: tuple[str, float],
    *later: tuple[str, float, float, int],
) -> Formula:
    """From (variable, α) and then (variable, α, ζ, β) for each later generation."""
    return Formula(
        target,
        tuple(
            Generation(variable, alpha, zeta, beta, fitness=0, k0=k0, k1=k1, variable_fitness={})
            for variable, alpha, zeta, beta in [(*first, 0.0, _TIMES), *later]
        ),
    )


# fmt: off
PUBLISHED = {
    "2": _formula("abs_t1", 0.534, -0.000327, ("R_X", 9.99), ("R_A", 7.76, 7.99, _PLUS)),
    "3": _formula("u", 200.725, -190.294, ("abs_Z_X", 0.01), ("n_AB", -7.99, 0.00155, _PLUS)),
    "4": _formula("v", 18.874, -2.787, ("R_A", 0.92), ("Z_A", -9.12, 87.90, _TIMES)),
    "5": _formula("R", 4.224, -3.906, ("abs_Z_X", 0.01), ("n_AB", -9.99, 0.00078, _PLUS)),
    "24": _formula("abs_t1", 1.269, -0.777, ("abs_t_xp", -0.58),
                   ("delta_E_xp", 0.98, 0.0739, _TIMES)),
    "25": _formula("abs_t_xp", -0.0632, 212.234, ("a", -3.75)),
    "26": _formula("abs_t1", 0.956, -0.0176, ("a", 2.42)),
    "27": _formula("a", 3.613, 0.100, ("R_A", 2.71), ("R_X", 9.14, 0.00711, _TIMES)),
    "28": _formula("delta_E_xp", 88.343, -85.265, ("d_X", 0.04), ("a", -2.12, -0.479, _PLUS)),
    "29": _formula("d_X", 14.353, -12.254, ("R_A", -0.10), ("R_X", 2.80, -0.00897, _TIMES)),
    "30": _formula("delta_E_xp", 9.710, -7.565, ("R_A", 0.33), ("R_X", 9.33, 0.000411, _TIMES),
                   ("n_AB", 1.77, -0.0999, _PLUS)),
    "31": _formula("v", 10.119, 4.710, ("delta_E_xp", 0.93), ("abs_t_xp", 0.69, -0.399, _TIMES)),
    "32": _formula("v", 6.824, 5.941, ("R_xp", -0.67)),
    "33": _formula("R", 0.309, 0.000105, ("abs_eps_X_px", 3.94),
                   ("abs_eps_o", -1.01, -93.1, _PLUS), ("eps_e", -0.93, -184, _PLUS)),
    "34": _formula("abs_eps_X_px", 2.902, -0.287, ("R_Aprime", 8.49), ("R_X", -9.99, -26.5, _PLUS)),
    "35": _formula("abs_eps_o", 0.934, -0.0443, ("n_AB", -9.99), ("R_A", 8.99, 0.151, _PLUS)),
    "36": _formula("eps_e", 298.062, -295.636, ("abs_Z_X", 0.01),
                   ("n_AB", -5.58, -0.000899, _PLUS)),
    "37": _formula("abs_eps_X_px", 0.181, 0.940, ("abs_eps_X_pz", 1)),
    "38": _formula("abs_eps_X_px", -1.436, 0.965, ("abs_eps_X_pz", 1)),
}
# fmt: on

TRAINING_TABLE = pd.DataFrame([compound.record() for compound in TRAINING_SET])

_FROM_V1 = {"abs_t1": "2", "v": "4", "R": "5", "a": "27"}
_FROM_V3 = {"abs_t1": "24", "v": "31"}
# In a compressed plane. That of |t1| is from the paper's Section IV.1, that of v from our results.
POWER_OF_A = {"abs_t1": -2.88, "v": -0.7}
_STEP = 1e-4


def log_pressure_factor(quantity: str, table: pd.DataFrame) -> Array:
    """What pressure is expected to add to a quantity's logarithm before any is computed."""
    power = 1.0 if quantity == "a" else POWER_OF_A.get(quantity, 0.0)
    return power * np.log(compression(table["pressure"]))


def best_published_value(quantity: str, table: pd.DataFrame) -> Array:
    """The paper's closest account of a quantity for compounds of its training set.

    For |t1| and v that is the chain through a, |t_xp| and ΔE_xp, which knows the effect of doping.
    """
    if quantity not in _FROM_V3:
        return published_value(quantity, table)
    v3 = {
        "abs_t_xp": PUBLISHED["25"]({"a": PUBLISHED["27"](table)}),
        "delta_E_xp": PUBLISHED["30"](table),
    }
    return PUBLISHED[_FROM_V3[quantity]](v3)


def published_value(quantity: str, table: pd.DataFrame) -> Array:
    """|t1|, v, R or a by the published formula, from V1 and the pressure.

    Powers near ten explode outside the training range, so there each formula is continued
    along the tangent of its logarithm.
    """
    formula = PUBLISHED[_FROM_V1[quantity]]
    asked = {name: table[name].to_numpy(float) for name in formula.variables}
    inside = {
        name: values.clip(TRAINING_TABLE[name].min(), TRAINING_TABLE[name].max())
        for name, values in asked.items()
    }
    nudged = {name: inside[name] + _STEP * (asked[name] - inside[name]) for name in asked}
    edge = formula(inside)
    continuation = np.log(formula(nudged) / edge) / _STEP
    return edge * np.exp(continuation + log_pressure_factor(quantity, table))
