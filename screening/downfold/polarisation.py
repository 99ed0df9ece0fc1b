"""The static RPA dielectric matrix, with chosen transitions left out (cRPA).

χ_GG′(q) = -4/(N Ω) Σ_knm (1 - P_nk P_m,k+q) w_nm ρ_nm(q + G) ρ_nm(q + G′)*, where P is a state's
weight in the target subspace: Eqs. D62 to D65 of Morée and Arita, Phys. Rev. B 110, 014502 (2024).
Each pair (k, k + q) is computed once for its whole orbit under the symmetry operations.
"""

from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

import numpy as np

from screening.downfold.arrays import Floats, Integers, Numbers, integer_box
from screening.downfold.pair_densities import Lines, PairDensities
from screening.downfold.parallel import parallel_map
from screening.downfold.sampling import cheapest_sampling
from screening.downfold.states import BlochStates, Waves
from screening.downfold.symmetry import Operations
from screening.downfold.tetrahedra import Side, Tetrahedra
from screening.downfold.units import COULOMB, KINETIC, momentum_at
from screening.errors import InputError

MAX_PLANE_WAVES = 5000
_KET_BYTES = 1 << 30  # empty states held at once


@dataclass(frozen=True)
class Screening:
    cutoff: float = 8.0  # Ry
    broadening: float = 0.1  # eV
    largest_excitation: float = np.inf  # eV, between the middles of two bands


class InverseDielectric(NamedTuple):
    """v^-½ W v^-½ at each irreducible q. At q = 0 it is the mean over x, y and z, without G = 0."""

    operations: Operations  # those that make the other q from these
    miller: list[Integers]
    matrices: list[Numbers]
    head: complex  # the element q = G = G′ = 0


def inverse_dielectric(
    states: BlochStates, target_weights: Floats, screening: Screening
) -> InverseDielectric:
    """`target_weights` is P at each (irreducible k, band); all zero gives the full RPA."""
    total = _Polarisation(states, target_weights, screening)
    orbits = states.orbits
    ket_bytes = total.densities.bytes_per_state * (states.energies > states.fermi_energy).sum()
    for finals in np.array_split(orbits.irreducible, ket_bytes // _KET_BYTES + 1):
        total.add_transitions_to(finals)
    # In the full RPA, a metal's intraband transitions screen a uniform field completely.
    energies = states.energies - states.fermi_energy
    is_metal = ((energies.min(axis=0) < 0) & (energies.max(axis=0) > 0)).any()
    drude = bool(is_metal and not target_weights.any())
    inverses = parallel_map(total.inverse, range(1, len(orbits.irreducible)))
    epsilon, head = total.dielectric(0), 0j
    if drude:
        body = np.linalg.inv(epsilon[3:, 3:])
    else:
        directions = [np.r_[axis, 3 : len(epsilon)] for axis in range(3)]
        mean = np.mean([np.linalg.inv(epsilon[np.ix_(rows, rows)]) for rows in directions], axis=0)
        head, body = complex(mean[0, 0]), mean[1:, 1:]
    return InverseDielectric(states.operations, total.miller, [body, *inverses], head)


class _Final(NamedTuple):
    k: int
    side: Side
    lines: Lines
    multiplicity: Integers  # (k,): the pairs that each initial k stands for, or 0


class _Polarisation:
    """Sums χ at each irreducible q. At q = 0, three rows for ∂ρ/∂q take the place of G = 0."""

    def __init__(self, states: BlochStates, target_weights: Floats, screening: Screening) -> None:
        self.states, self.orbits, self.points = states, states.orbits, states.mesh.points
        self.target_weights = target_weights[self.orbits.star]
        # A band that only crosses the target band must not inherit its Fermi surface.
        self.tetrahedra = Tetrahedra(states, screening.broadening, self.target_weights)
        self.sampling = cheapest_sampling(states)
        radius = momentum_at(screening.cutoff)
        self.miller = _plane_waves(states, radius)
        self.densities = PairDensities(states, radius)
        middles = (states.energies.min(axis=0) + states.energies.max(axis=0)) / 2
        self.allowed = middles - middles[:, None] < screening.largest_excitation
        # Two Hermitian matrices for each q: from the weights' real and from their imaginary parts.
        sizes = [len(miller) + 3 * (q == 0) for q, miller in enumerate(self.miller)]
        self.dtype = np.result_type(states.dtype, np.float64)
        self.sums = [np.zeros((2, size, size), dtype=self.dtype) for size in sizes]
        self.lock = Lock()

    def add_transitions_to(self, kpoints: Integers) -> None:
        finals = [final for final in parallel_map(self._final, kpoints) if final]
        parallel_map(lambda k: self._add_from(k, finals), range(len(self.points)))

    def _final(self, k: int) -> _Final | None:
        wanted = (self.sampling.low[k] > 0) | self.sampling.is_coarse[k]
        side = self.tetrahedra.side(k, False, wanted)
        if not len(side.bands):
            return None
        partners = self.orbits.images[self.orbits.little_group(k)].min(axis=0)
        multiplicity = np.bincount(partners, minlength=len(self.points))
        lines = self.densities.lines(k, self.states.at(k, side.bands))
        return _Final(k, side, lines, multiplicity * self.orbits.sizes[self.orbits.star[k]])

    def _add_from(self, k: int, finals: list[_Final]) -> None:
        is_coarse = self.sampling.is_coarse
        for with_deep in (True, False):
            partners = [
                final
                for final in finals
                if final.multiplicity[k] and (is_coarse[k] or is_coarse[final.k]) == with_deep
            ]
            if not partners:
                continue
            side = self.tetrahedra.side(k, True, (self.sampling.shallow[k] > 0) | with_deep)
            if len(side.bands):
                waves = self.states.at(k, side.bands)
                bra = self.densities.bra(k, waves)
                for final in partners:
                    self._add_pair(k, side, waves, bra, final)

    def _add_pair(self, k: int, side: Side, waves: Waves, bra: Lines, final: _Final) -> None:
        operations, transfer = self.states.operations, self.points[final.k] - self.points[k]
        q = int(self.states.mesh.index(transfer))
        star, op = self.orbits.star[q], int(self.orbits.outward[q])
        start = self.points[self.orbits.representative[q]]
        miller = operations.rotate(op, self.miller[star], start, transfer)
        densities = self.densities.between(bra, final.lines, miller)
        if q == 0:
            densities = np.concatenate([self._dipoles(k, side, waves, final.side), densities])
        densities = densities.reshape(len(densities), -1)

        weights = self.tetrahedra.transition_weights(side, final.side)
        lower, upper = side.bands, final.side.bands
        weights *= 1 - np.outer(self.target_weights[k, lower], self.target_weights[final.k, upper])
        weights *= (self.allowed * self.sampling.factors(k, final.k))[np.ix_(lower, upper)]
        weights *= final.multiplicity[k] / self.orbits.sizes[star]
        roots = np.sqrt(np.abs([weights.real, weights.imag])).astype(self.tetrahedra.dtype)
        parts = np.array([_gram(densities * root.ravel()) for root in roots])
        if q:  # back to the irreducible q
            phases = operations.phases(op, miller, self.dtype)
            parts = parts * np.outer(phases.conj(), phases)
            parts = parts.conj() if operations.reverses_time[op] else parts
        with self.lock:
            self.sums[star] += parts

    def _dipoles(self, k: int, lower: Side, waves: Waves, upper: Side) -> Numbers:
        """(3, n, m): ∂ρ/∂q at q = 0, from the momentum matrix elements."""
        momenta = (waves.miller + self.points[k]) @ self.states.reciprocal
        weighted = momenta.T.astype(self.tetrahedra.dtype)[:, None] * waves.coefficients.conj().T
        elements = weighted @ self.states.at(k, upper.bands).coefficients
        gaps = upper.energies - lower.energies[:, None]
        gaps[np.abs(gaps) < self.tetrahedra.broadening] = np.inf
        return (elements * (KINETIC / gaps)).astype(elements.dtype)

    def _symmetrised(self, star: int) -> Numbers:
        """The mean over the little group of q, which restores the pairs that were skipped."""
        operations, q = self.states.operations, int(self.orbits.irreducible[star])
        miller, reciprocal = self.miller[star], self.states.reciprocal
        heads = 3 if q == 0 else 0
        total, group = np.zeros_like(self.sums[star]), self.orbits.little_group(q)
        for op in group:
            images = operations.rotate(op, miller, self.points[q], self.points[q])
            order = np.r_[:heads, heads + np.lexsort(images.T[::-1])]  # `miller` is sorted so
            phases = np.r_[np.ones(heads), operations.phases(op, miller, self.dtype)]
            parts = self.sums[star].take(order, axis=1).take(order, axis=2)
            parts = parts.conj() if operations.reverses_time[op] else parts
            if heads:
                rotation = reciprocal.T @ operations.rotations[op] @ np.linalg.inv(reciprocal.T)
                parts[:, :3] = rotation @ parts[:, :3]
                parts[:, :, :3] = parts[:, :, :3] @ rotation.T
            total += parts * np.outer(phases, phases.conj())
        return (total[0] + 1j * total[1]) / len(group)

    def dielectric(self, star: int) -> Numbers:
        """1 - v^½ χ v^½."""
        momenta = self.miller[star] + self.points[self.orbits.irreducible[star]]
        lengths = np.linalg.norm(momenta @ self.states.reciprocal, axis=1)
        lengths = np.r_[np.ones(3 if star == 0 else 0), lengths]
        scale = 16 * np.pi * COULOMB / (len(self.points) * self.states.volume)
        return np.eye(len(lengths)) + scale * self._symmetrised(star) / np.outer(lengths, lengths)

    def inverse(self, star: int) -> Numbers:
        return np.linalg.inv(self.dielectric(star))


def _gram(rows: Numbers) -> Numbers:
    return rows @ rows.conj().T


def _plane_waves(states: BlochStates, radius: float) -> list[Integers]:
    """For each irreducible q, the sorted G with 0 < |q + G| ≤ radius."""
    count = states.volume * radius**3 / (6 * np.pi**2)
    if radius > momentum_at(states.cutoff) or count > MAX_PLANE_WAVES:
        raise InputError(
            f"the dielectric cutoff gives {count:.0f} plane waves: keep it below the "
            f"wavefunctions' {states.cutoff:g} Ry and below {MAX_PLANE_WAVES} plane waves"
        )
    box = integer_box(radius * np.linalg.norm(states.crystal.lattice, axis=1) / (2 * np.pi) + 1)
    found = []
    for q in states.mesh.points[states.orbits.irreducible]:
        lengths = np.linalg.norm((box + q) @ states.reciprocal, axis=1)
        found.append(box[(lengths > 0) & (lengths <= radius * (1 + 1e-9))])
    if not all(map(len, found)):
        raise InputError("the dielectric cutoff is too low to hold a plane wave: raise it")
    return found
