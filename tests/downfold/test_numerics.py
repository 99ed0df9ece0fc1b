"""The engine against brute force, symmetry and closed forms, on model crystals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from screening.downfold import polarisation, sampling
from screening.downfold.arrays import integer_box
from screening.downfold.interactions import coulomb_integrals
from screening.downfold.overlaps import difference_steps
from screening.downfold.pair_densities import PairDensities
from screening.downfold.polarisation import Screening, inverse_dielectric
from screening.downfold.supercell import interpolate_bands, mesh_of, to_cells
from screening.downfold.symmetry import Mesh
from screening.downfold.trial import SHAPES, TrialOrbital, project
from screening.downfold.units import BOHR, COULOMB, KINETIC
from screening.downfold.weighted import Scheme, downfold, wannierise
from screening.errors import InputError

meshes = st.tuples(*[st.integers(1, 5)] * 3)
lattices = st.integers(0, 10**6).map(
    lambda seed: np.diag([3, 4, 6]) + np.random.default_rng(seed).uniform(-1, 1, (3, 3))
)


def s_orbitals(crystal, states, **settings):
    """One orbital on each atom, from the lowest bands and a little more."""
    orbitals = tuple(TrialOrbital("s", 1.0, tuple(x)) for x in crystal.positions)
    top = states.energies[:, len(orbitals) - 1].max() + 0.5
    return Scheme(orbitals, (-100, top), screening=Screening(2.0), **settings)


def test_states_anywhere_on_the_mesh_solve_the_hamiltonian_there(crystal):
    states = crystal.states(bands=4)
    for k, point in enumerate(states.mesh.points):
        miller, coefficients = states.at(k, slice(3))
        coefficients = coefficients * np.exp(-2j * np.pi * miller @ states.origin)[:, None]
        expected = coefficients * states.mesh_energies[k, :3]
        assert crystal.hamiltonian(point, miller) @ coefficients == pytest.approx(
            expected, abs=5e-3
        )


def test_pair_densities_equal_the_direct_sum(crystal):
    states = crystal.states(bands=5)
    kernel, (k, final) = PairDensities(states, 2.5), (1, len(states.mesh) - 1)
    box = integer_box(3)
    momenta = (box + states.mesh.points[final] - states.mesh.points[k]) @ states.reciprocal
    transfers = box[np.linalg.norm(momenta, axis=1) < 2.5]
    bra, ket = states.at(k, slice(2)), states.at(final)
    found = kernel.between(kernel.bra(k, bra), kernel.lines(final, ket), transfers)
    matches = (ket.miller - bra.miller[:, None] == transfers[:, None, None]).all(axis=-1)
    assert found == pytest.approx(bra.coefficients.conj().T @ matches @ ket.coefficients, abs=3e-3)


@pytest.mark.parametrize("constrained", [True, False])
def test_symmetry_and_precision_change_no_result(crystal, constrained):
    gaps = np.diff(crystal.states(bands=12).energies, axis=1).min(axis=0)
    bands = 4 + gaps[3:].argmax()  # so that no multiplet is cut
    states = crystal.states(bands=12, dtype=np.complex64).with_bands(bands)
    scheme = s_orbitals(crystal, states, constrained=constrained, exchange_cells=((1, 0, 0),))
    plain = crystal.states(bands, states.fermi_energy, symmetry=False).with_subgroup([0])
    assert len(plain.waves) == len(plain.mesh) and plain.dtype == complex
    fast, slow = downfold(states, scheme), downfold(plain, scheme)
    assert fast.centres == pytest.approx(slow.centres, abs=1e-3)
    assert fast.hopping.values == pytest.approx(slow.hopping.values, abs=1e-3)
    for name, operator in vars(fast.interactions).items():
        expected = getattr(slow.interactions, name).values
        assert operator.values == pytest.approx(expected, abs=2e-3 * np.abs(expected).max())


def test_the_electron_gas_has_lindhards_dielectric_function(make_crystal):
    gas = make_crystal(np.eye(3) * 3.0, [(0, 0, 0)], [0], (12, 12, 12), cutoff=3.0)
    k_f = 0.45 * 2 * np.pi / 3.0
    states = gas.states(bands=4, fermi_energy=KINETIC / 2 * k_f**2)
    found = inverse_dielectric(states, 0 * states.energies, Screening(1.3, broadening=0.01))
    assert found.head == 0
    for steps in (2, 4):
        q = np.array([0, 0, steps / 12])
        star = states.orbits.star[states.mesh.index(q)]
        head = np.flatnonzero(~found.miller[star].any(axis=1))[0]
        x = q[2] * 2 * np.pi / 3.0 / (2 * k_f)
        lindhard = 0.5 + (1 - x * x) / (4 * x) * np.log((1 + x) / (1 - x))
        expected = 1 + lindhard / (np.pi * BOHR * k_f * x * x)
        assert 1 / found.matrices[star][head, head].real == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("offset", [-0.001, 0, 0.001])
def test_a_band_that_meets_the_target_band_at_a_mesh_point_screens_no_more(make_crystal, offset):
    crystal = make_crystal(np.eye(3) * 3.2, [(0, 0, 0)], [80], (4, 4, 4))
    states = crystal.states(bands=2, symmetry=False)
    target = states.energies[:, 0]
    meeting = target[target < states.fermi_energy - 0.3].max()

    def dielectric(level):
        """With a flat, full band at this level."""
        crossed = replace(states, energies=np.column_stack([0 * target + level, target]))
        weights = np.tile([0.0, 1.0], (len(target), 1))
        matrices = inverse_dielectric(crossed, weights, Screening(2.0)).matrices
        return np.concatenate([matrix.diagonal() for matrix in matrices])

    assert dielectric(meeting + offset) == pytest.approx(dielectric(meeting - 0.003), rel=0.005)


def test_a_gaussian_orbital_has_its_closed_form_coulomb_energy(make_crystal):
    states = make_crystal(np.eye(3) * 4.0, [(0, 0, 0)], [0], (5, 5, 5), cutoff=9.0).states(bands=1)
    orbital, waves = TrialOrbital("s", 1.2, (0, 0, 0)), []
    for k, (miller, _) in zip(states.orbits.irreducible, states.waves, strict=True):
        momenta = (miller + states.mesh.points[k]) @ states.reciprocal
        values = np.exp(-(momenta**2).sum(axis=1) / (4 * orbital.exponent))[:, None]
        waves.append(states.waves[0]._make((miller, values / np.linalg.norm(values))))
    states = replace(states, waves=waves, fermi_energy=100.0)
    gauge = project(states, [orbital], slice(1))
    assert gauge == pytest.approx(np.ones_like(gauge), abs=1e-3)
    vacuum = inverse_dielectric(states, 0 * states.energies, Screening(2.0))
    found = coulomb_integrals(states, slice(1), gauge / np.abs(gauge), vacuum)
    on_site = 2 * COULOMB * (orbital.exponent / np.pi) ** 0.5
    assert found.bare.at((0, 0, 0)).item() == pytest.approx(on_site, rel=0.02)
    assert found.bare.at((1, 0, 0)).item() == pytest.approx(COULOMB / 4.0, abs=0.25)
    assert found.screened.values == pytest.approx(found.bare.values)
    assert found.bare_exchange.values.item() == pytest.approx(found.bare.at((0, 0, 0)).item())


@pytest.mark.parametrize("shape", SHAPES)
def test_trial_orbitals_are_normalised(shape):
    momenta = integer_box(20) * 0.5
    values = TrialOrbital(shape, 1.5, (0, 0, 0)).envelope(momenta, (momenta**2).sum(axis=1))
    assert (values**2).sum() * (0.5 / (2 * np.pi)) ** 3 == pytest.approx(1)


def test_coarse_sampling_and_batches_agree_with_the_whole_sum(make_crystal, monkeypatch):
    crystal = make_crystal(np.eye(3) * 3.6, [(0, 0, 0)], [90], (4, 4, 4))
    states = crystal.states(bands=30)
    assert sampling.cheapest_sampling(states).is_coarse.sum() == 8
    scheme = s_orbitals(crystal, states)
    coarse = downfold(states, scheme).summary()
    monkeypatch.setattr(polarisation, "_KET_BYTES", 20_000)
    assert downfold(states, scheme).summary() == pytest.approx(coarse, rel=1e-9)
    monkeypatch.setattr(sampling, "_SHORTEST_PERIOD", np.inf)
    assert downfold(states, scheme).summary() == pytest.approx(coarse, rel=5e-3)


def test_an_isolated_band_is_interpolated_between_mesh_points(make_crystal):
    crystal = make_crystal(np.eye(3) * 3.2, [(0.2, 0.3, 0.5)], [120], (5, 5, 5), cutoff=22.0)
    states = crystal.states(bands=4)
    model = downfold(states, s_orbitals(crystal, states))
    assert model.centres == pytest.approx(crystal.positions @ crystal.lattice, abs=1e-4)
    kpoints = np.random.default_rng(0).uniform(-0.5, 0.5, (5, 3))
    expected = [crystal.solve(k)[1][:1] for k in kpoints]
    assert interpolate_bands(model, kpoints) == pytest.approx(np.array(expected), abs=0.02)


def test_orbitals_that_break_the_symmetry_are_screened_without_it(make_crystal):
    crystal = make_crystal(np.eye(3) * 3.6, [(0, 0, 0)], [260], (3, 3, 3))
    states = crystal.states(bands=4)
    states = replace(states, fermi_energy=states.energies[:, 1:].mean())
    window = (states.energies[:, 1].min() - 0.1, states.energies[:, 3].max() + 0.1)
    scheme = Scheme((TrialOrbital("px", 1.0, (0, 0, 0)),), window, screening=Screening(2.0))
    expected = downfold(states.with_subgroup([0]), scheme).summary()
    assert downfold(states, scheme).summary() == pytest.approx(expected, rel=1e-3)


def test_windows_that_cannot_hold_the_orbitals_are_refused(crystal):
    states = crystal.states(bands=6)
    scheme = s_orbitals(crystal, states)
    with pytest.raises(InputError, match="outer window has too few states"):
        wannierise(states, replace(scheme, outer_window=(-100, states.energies.min() + 1e-3)))
    with pytest.raises(InputError, match="inner window has too many states"):
        wannierise(states, replace(scheme, outer_window=(-100, 100), inner_window=(-100, 100)))


@given(lattices, meshes)
def test_finite_differences_are_exact_for_gradients(lattice, shape):
    basis = np.linalg.inv(lattice).T / np.array(shape)[:, None]
    steps, weights = difference_steps(basis)
    vectors = steps @ basis
    assert 2 * (vectors.T * weights) @ vectors == pytest.approx(np.eye(3), abs=1e-5)


@given(lattices | st.just(np.eye(3) * 3), meshes)
def test_matrix_elements_in_cells_give_back_the_mesh_and_its_values(lattice, shape):
    mesh = Mesh(shape)
    values = np.random.default_rng(0).normal(size=(len(mesh), 2, 2))
    operator = to_cells(lattice, mesh, values)
    assert mesh_of(operator) == mesh
    assert operator.interpolate(mesh.points) == pytest.approx(values)
