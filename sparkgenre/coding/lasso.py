"""Sparse coding: for each signal x, the code a that minimises 0.5 |x - a D|^2 + penalty |a|_1."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sparkgenre.coding.careful import solve_carefully
from sparkgenre.coding.checks import as_atoms, as_matrix, as_penalty
from sparkgenre.errors import SparkgenreError

_TOLERANCE = 5e-4
_BLOCK = 512


def sparse_encode(signals: ArrayLike, atoms: ArrayLike, *, penalty: float, positive: bool = False) -> sparse.csr_matrix:
    """Codes (n, k) of `signals` (n, m) over `atoms` (k, m), non-negative if `positive`."""
    return LassoEncoder(atoms, penalty=penalty, positive=positive).encode(signals)


class LassoEncoder:
    """`sparse_encode` for many calls with the same atoms."""

    def __init__(self, atoms: ArrayLike, *, penalty: float, positive: bool = False) -> None:
        self.atoms = as_atoms(atoms)
        self.penalty = as_penalty(penalty)
        self.positive = bool(positive)
        exact = self.atoms.astype(np.float64)
        self._gram = exact @ exact.T

    def encode(self, signals: ArrayLike) -> sparse.csr_matrix:
        """Codes (n, k) of `signals` (n, m)."""
        signals = as_matrix(signals, "signals", columns=self.atoms.shape[1])
        blocks = [sparse.csr_matrix((0, len(self.atoms)), dtype=np.float32)]
        for start in range(0, len(signals), _BLOCK):
            correlations = signals[start : start + _BLOCK].astype(np.float64) @ self.atoms.T
            codes, converged = solve_carefully(
                self._gram, correlations, self.penalty, _TOLERANCE * self.penalty, self.positive, min(self.atoms.shape)
            )
            if not converged:
                raise SparkgenreError("the lasso did not converge")
            blocks.append(sparse.csr_matrix(codes.astype(np.float32)))
        return sparse.vstack(blocks, format="csr")
