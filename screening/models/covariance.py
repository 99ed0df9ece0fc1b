"""How alike two cuprates are, from V1 and the pressure: the covariance of the Gaussian process.

It is a sum of parts, from what all cuprates share down to what is particular to one parent. A
compound with a new anion or A′ ion has parts that no result informs, so its interval stays wide.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from screening.chemistry.geometry import compression
from screening.hde.terms import Array

# Each part's expected size, relative to the trend. A series has one X and one A′ host.
PARTS = {
    "trend": 1.0,
    "curvature of the trend": 0.1,
    "family's own slopes": 0.4,
    "series' own level and slope": 0.5,
    "series' bend": 0.2,
    "series' answer to doping": 0.1,
    "parent": 0.12,
    "parent's answer to doping": 0.05,
    "answer to pressure": 0.1,
}

# Ranges of R_A, in Å.
_SERIES_RANGE = 0.5
_PARENT_RANGE = 0.12
# An A ion stretches the plane once it fills its cage. A larger anion leaves it less room.
_CAGE_RADIUS = 1.05  # Å, among oxygen ions
_CAGE_SOFTNESS = 0.05  # Å
_ANION_SHARE = 0.6
# A small ion rattles in its cage and radii say less: the parent's part grows by e over this.
_RATTLE_RANGE = 0.3  # Å
_DOPANT_EXCESS = 0.3  # Å by which Au or Ag is larger than its host, roughly


@dataclass(frozen=True)
class Points:
    """Compounds in the coordinates of the covariance, each scaled to a typical step."""

    trend: Array  # (row, 7); the first two are the stretch and the anion's size
    series: Array  # (row, 4): all that tells parents apart, except R_A
    family: Array  # (row,): a number for with or without A′, and oxide or halide
    r_a: Array  # (row,), Å
    doping: Array  # (row, 2): a slope and a curvature, both zero at δ = 0.1
    strain: Array  # (row,)
    rattle: Array  # (row,)

    @classmethod
    def of(cls, table: pd.DataFrame) -> Points:
        r_a, r_x, z_a, z_x, r_a_prime, n_ab = (
            table[name].to_numpy(float)
            for name in ("R_A", "R_X", "Z_A", "abs_Z_X", "R_Aprime", "n_AB")
        )
        has_a_prime = (r_a_prime > 0).astype(float)
        dopant_share = 1 - n_ab + 2 * (z_a - z_x)  # of A′, by the balance of charge
        host = has_a_prime * (r_a_prime - _DOPANT_EXCESS * dopant_share - 1.16)
        excess = r_a + _ANION_SHARE * (r_x - 1.26) - _CAGE_RADIUS
        stretch = (_CAGE_SOFTNESS * np.logaddexp(0, excess / _CAGE_SOFTNESS) - 0.15) / 0.2
        anion, holes = (r_x - 1.4) / 0.25, (0.9 - n_ab) / 0.1
        strain = -np.log(compression(table["pressure"])) / 0.04  # one step is about 30 GPa
        trend = [stretch, anion, z_x - 1.5, has_a_prime, host / 0.4, 0.4 * holes, strain]
        return cls(
            trend=np.column_stack(trend),
            series=np.column_stack([anion, 4 * z_x, 4 * has_a_prime, host / 0.15]),
            family=2 * z_x + has_a_prime,
            r_a=r_a,
            doping=np.column_stack([holes, holes * (holes + 1) / 2]),
            strain=strain,
            rattle=np.exp((1.4 - r_a) / _RATTLE_RANGE),
        )


@dataclass(frozen=True)
class Covariances:
    """The parts of the covariance between two sets of points, which every quantity shares.

    With `diagonal`, only each point's covariance with itself.
    """

    left: Points
    right: Points
    diagonal: bool = False

    def _inner(self, name: str, columns: slice = slice(None)) -> Array:
        left, right = (
            getattr(p, name).reshape(len(p.r_a), -1)[:, columns] for p in (self.left, self.right)
        )
        return (left * right).sum(axis=1) if self.diagonal else left @ right.T

    def similarity(self, r_a_range: float = 0.2) -> Array:
        """Matérn 5/2 correlation between parents: 1 for the same, near 0 across families."""
        if self.diagonal:
            return np.ones(len(self.left.r_a))
        left, right = (
            np.column_stack([p.series, p.r_a / r_a_range]) for p in (self.left, self.right)
        )
        squared = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
        distance = np.sqrt(5 * squared.clip(0, None))
        return (1 + distance * (1 + distance / 3)) * np.exp(-distance)

    @cached_property
    def parts(self) -> Array:
        """(part, left, right), at unit size and in the order of `PARTS`."""
        trend, doping = self._inner("trend"), self._inner("doping")
        family = True if self.diagonal else self.left.family[:, None] == self.right.family
        series, parent = self.similarity(_SERIES_RANGE), self.similarity(_PARENT_RANGE)
        rattling = parent * self._inner("rattle")
        return np.array(
            [
                trend,
                trend**2,
                family * (1 + self._inner("trend", slice(2))),
                self.similarity(np.inf) * (1 + self._inner("trend", slice(1))),
                series,
                series * doping,
                rattling,
                parent * doping,
                (series + rattling) * self._inner("strain"),
            ]
        )

    def formula_errors(self) -> Array:
        """How the errors of a published formula are taken to correlate, at unit size."""
        return (0.5 + self.similarity()) * (1 + 0.25 * self._inner("doping"))
