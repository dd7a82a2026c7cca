import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from sparkgenre.coding.encoders import make_encoder
from sparkgenre.errors import InputError

every_encoder = pytest.mark.parametrize(("kind", "solver"), [("l1", "native"), ("l1", "spams"), ("l2", "native")])


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1000, 1), (0, 1e25), (0, 1e-25)])
def test_vector_quantisation_puts_a_one_at_the_nearest_atom(offset, scale):
    rng = np.random.default_rng(0)
    signals, atoms = ((scale * rng.normal(size=(count, 10)) + offset).astype(np.float32) for count in (1500, 20))
    codes = make_encoder(atoms, kind="l2", penalty=0.1, positive=True).encode(signals)
    np.testing.assert_array_equal(codes.toarray(), np.eye(20)[cdist(signals, atoms).argmin(axis=1)])


@pytest.mark.parametrize("positive", [True, False])
def test_both_solvers_give_the_same_codes(positive):
    rng = np.random.default_rng(1)
    signals, atoms = rng.normal(size=(30, 16)), rng.normal(size=(40, 16)) / 4
    native, spams = (
        make_encoder(atoms, kind="l1", penalty=0.5, positive=positive, solver=solver).encode(signals).toarray()
        for solver in ("native", "spams")
    )
    assert (native < 0).any() != positive
    np.testing.assert_allclose(native, spams, atol=5e-3)


@every_encoder
@pytest.mark.parametrize("count", [0, 3])
def test_codes_are_float32_rows(kind, solver, count):
    codes = make_encoder(np.eye(5, 4), kind=kind, penalty=0.1, positive=True, solver=solver).encode(np.ones((count, 4)))
    assert isinstance(codes, sparse.csr_matrix)
    assert (codes.shape, codes.dtype) == ((count, 5), np.float32)


@every_encoder
def test_signals_of_another_width_are_refused(kind, solver):
    with pytest.raises(InputError, match="3 dimensions"):
        make_encoder(np.eye(4), kind=kind, penalty=0.1, positive=True, solver=solver).encode(np.eye(3))


def test_an_unknown_kind_lists_the_known_ones():
    with pytest.raises(InputError, match="l1, l2"):
        make_encoder(np.eye(4), kind="l0", penalty=0.1, positive=True)


def test_missing_spams_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "spams", None)
    with pytest.raises(InputError, match=r"sparkgenre\[spams\]"):
        make_encoder(np.eye(4), kind="l1", penalty=0.1, positive=True, solver="spams")
