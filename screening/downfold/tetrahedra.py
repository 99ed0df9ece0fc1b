"""The weight of each transition in the static polarisation, by linear tetrahedra.

The weight of n,k → m,k′ is the mean of θ(-ε_n) θ(ε_m) / (ε_m - ε_n - iη) under the tent function
of k, with both bands interpolated linearly. It is integrated by quadrature, over every image of the
tetrahedra under the mesh's point group, so that equivalent transitions get equal weights.
"""

from itertools import pairwise, permutations, product
from math import comb
from typing import NamedTuple

import numpy as np

from screening.downfold.arrays import Flags, Floats, Integers, Numbers, multiplets
from screening.downfold.states import BlochStates
from screening.downfold.symmetry import point_group

DEGENERATE = 0.002  # eV
_SAME_KIND = 1e-4
_POINTS = 1400  # at most, in one tent
_SMOOTH = 0.02  # variance over mean² of a transition's energy up to which two moments suffice


class Side(NamedTuple):
    """The bands that are occupied, or empty, somewhere in the tent of one k-point."""

    bands: Integers
    energies: Floats  # (band,), at the k-point, from the Fermi level
    offsets: Floats  # (band, point): the interpolated energy less that
    moments: Floats  # (3, band, point): θ times 1, the offset and its square, each times √weight
    averaging: Floats  # (band, band): the mean over each multiplet


class Tetrahedra:
    """`kinds`, (k, band), tells apart states that must not share weights even if degenerate."""

    def __init__(self, states: BlochStates, broadening: float, kinds: Floats) -> None:
        self.mesh, self.broadening, self.kinds = states.mesh, broadening, kinds
        self.energies = states.mesh_energies - states.fermi_energy
        basis = states.reciprocal / np.array(self.mesh.shape)[:, None]
        self.steps, self.interpolation, self.weights = _quadrature(basis)
        self.dtype = np.finfo(states.dtype).dtype

    def side(self, k: int, occupied: bool, wanted: Flags) -> Side:
        around = self.energies[self.mesh.index(self.mesh.points[k] + self.steps / self.mesh.shape)]
        levels = around.T @ self.interpolation
        inside = levels < 0 if occupied else levels > 0
        labels = multiplets(self.energies[k], DEGENERATE) + multiplets(self.kinds[k], _SAME_KIND)
        bands = np.flatnonzero(np.bincount(labels, inside.any(axis=1) & wanted)[labels])
        energies = self.energies[k, bands]
        offsets = (levels[bands] - energies[:, None]).astype(self.dtype)
        theta = (inside[bands] * np.sqrt(self.weights)).astype(self.dtype)
        moments = np.array([theta, theta * offsets, theta * offsets**2])
        together = labels[bands, None] == labels[bands]
        return Side(bands, energies, offsets, moments, together / together.sum(axis=0))

    def transition_weights(self, occupied: Side, empty: Side) -> Numbers:
        """(n, m), in 1/eV. Degenerate states share their weights, as any mixture of them must."""
        below, above = occupied.moments, empty.moments.swapaxes(1, 2)
        share, lower_mean, lower_square = below @ above[0]
        upper_mean, product_mean = below[:2] @ above[1]
        scale = 1 / np.maximum(share, 1e-20)
        shift = (upper_mean - lower_mean) * scale
        variance = (below[0] @ above[2] - 2 * product_mean + lower_square) * scale - shift**2
        gaps = empty.energies - occupied.energies[:, None]
        pole = 1 / (gaps + shift - 1j * self.broadening)
        weights = share * pole * (1 + variance * pole**2)
        n, m = np.nonzero((share > 0) & (variance > _SMOOTH * (gaps + shift) ** 2))
        delta = empty.offsets[m] - occupied.offsets[n] + gaps[n, m, None].astype(self.dtype)
        lorentzian = below[0, n] * empty.moments[0, m] / (delta**2 + self.broadening**2)
        weights[n, m] = np.vecdot(lorentzian, delta) + 1j * self.broadening * lorentzian.sum(axis=1)
        return occupied.averaging @ weights @ empty.averaging


def _quadrature(basis: Floats) -> tuple[Integers, Floats, Floats]:
    """The (corner, 3) steps around a k-point, their (corner, point) shares, and the weights."""
    diagonals = np.array([(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1)])
    shortest = diagonals[np.linalg.norm(diagonals @ basis, axis=1).argmin()]
    paths = np.array(
        [np.cumsum([(0, 0, 0), *order], axis=0) for order in permutations(np.diag(shortest))]
    )
    touching = (paths[:, None] - paths[:, :, None]).reshape(24, 4, 3)  # each corner at the origin
    images = touching.reshape(-1, 3) @ point_group(basis).mT
    steps, corners = np.unique(images.reshape(-1, 3), axis=0, return_inverse=True)
    tetrahedra, counts = np.unique(np.sort(corners.reshape(-1, 4)), axis=0, return_counts=True)

    # An even grid of barycentric coordinates, scaled so that it integrates squares exactly.
    order = max((n for n in range(1, 7) if comb(n + 3, 3) * len(tetrahedra) <= _POINTS), default=1)
    cuts = [cut for cut in product(range(order + 1), repeat=3) if list(cut) == sorted(cut)]
    grid = np.array([[b - a for a, b in pairwise((0, *cut, order))] for cut in cuts])
    barycentric = 0.25 + (grid - order / 4) / np.sqrt(order * (order + 4))
    shares = (barycentric @ np.eye(len(steps))[tetrahedra]).reshape(-1, len(steps)).T
    weights = np.repeat(counts, len(grid)) * shares[len(steps) // 2]
    return steps, shares, weights / weights.sum()
