import numpy as np
from scipy.sparse import csr_matrix

from sparkgenre.coding.pooling import pool


def test_signed_codes_are_pooled_by_absolute_value():
    random = np.random.default_rng(0)
    codes = (random.standard_normal((20, 7)) * (random.random((20, 7)) < 0.4)).astype(np.float32)
    roots = np.sqrt([np.abs(codes[:10]).sum(axis=0), np.abs(codes[5:]).sum(axis=0)])
    pooled = pool(csr_matrix(codes), np.array([[0, 10], [5, 20]]), power=0.5)
    np.testing.assert_allclose(pooled, roots / roots.sum(axis=1, keepdims=True), rtol=1e-5)


def test_a_window_without_codes_is_zero():
    assert not pool(csr_matrix((4, 3), dtype=np.float32), np.array([[0, 4]]), power=0.5).any()
