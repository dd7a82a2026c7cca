"""From a classifier's scores to each window's vote."""

import numpy as np


def soft_votes(scores: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """The softmax of `sharpness * scores` (windows, genres), as float32."""
    odds = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)), dtype=np.float32)
    return odds / odds.sum(axis=1, keepdims=True)
