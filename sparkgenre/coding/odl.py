"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2009)."""

import numpy as np

from sparkgenre.coding.lasso import sparse_encode


def learn_online(
    signals: np.ndarray, atoms: np.ndarray, *, penalty: float, positive: bool, passes: float, rng: np.random.Generator
) -> np.ndarray:
    """Improve unit-norm `atoms` (k, m) for the lasso on `signals` (n, m), seeing each signal `passes` times."""
    atoms = atoms.copy()
    batch_size = min(len(signals), max(256, len(atoms)))
    usage = np.zeros((len(atoms), len(atoms)), np.float32)
    targets = np.zeros_like(atoms)
    for step in range(1, int(np.ceil(passes * len(signals) / batch_size)) + 1):
        batch = signals[rng.choice(len(signals), batch_size, replace=False)]
        codes = sparse_encode(batch, atoms, penalty=penalty, positive=positive).toarray()
        memory = (1 - 1 / step) ** 8
        usage = memory * usage + codes.T @ codes
        targets = memory * targets + codes.T @ batch
        for atom in range(len(atoms)):
            if usage[atom, atom] > 1e-12:
                moved = atoms[atom] + (targets[atom] - usage[atom] @ atoms) / usage[atom, atom]
            else:
                moved = batch[rng.integers(batch_size)]
            atoms[atom] = moved / np.linalg.norm(moved)
    return atoms
