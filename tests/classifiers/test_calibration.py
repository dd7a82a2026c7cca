import numpy as np
import pytest
from scipy.special import softmax

from sparkgenre.classifiers.calibration import Calibration, Evidence
from sparkgenre.classifiers.novelty import Novelty


def tracks(count, windows, sharpness, seed):
    """Each track leans to its genre, with an error of its own and one in each window."""
    random = np.random.default_rng(seed)
    labels = random.integers(5, size=count)
    logits = 2 * np.eye(5)[labels] + random.standard_normal((count, 5))
    logits = logits[:, None] + 1.5 * random.standard_normal((count, windows, 5))
    return [Evidence(np.zeros((windows, 2)), softmax(sharpness * z, axis=1), np.ones(windows)) for z in logits], labels


@pytest.mark.parametrize("sharpness", [0.2, 1.5])
def test_confidence_matches_accuracy_at_every_length(sharpness):
    calibration = Calibration.fit(*tracks(1000, 22, sharpness, seed=0))
    for windows in (1, 11, 95):
        tested, labels = tracks(1500, windows, sharpness, seed=windows)
        scores = np.array([calibration.scores(track) for track in tested])
        assert scores.max(axis=1).mean() == pytest.approx((scores.argmax(axis=1) == labels).mean(), abs=0.05)
        assert scores.argmax(axis=1).tolist() == [track.probabilities.mean(axis=0).argmax() for track in tested]


def test_a_small_faultless_hold_out_does_not_claim_certainty():
    sure = Evidence(np.zeros((1, 2)), np.array([[0.9, 0.1]]), np.ones(1))
    assert Calibration.fit([sure] * 3, np.zeros(3, int)).scores(sure)[0] == pytest.approx(0.8, abs=0.01)


def test_strange_audio_keeps_its_genre_and_loses_its_confidence():
    (usual, *others), labels = tracks(100, 11, 1, seed=0)
    calibration = Calibration.fit([usual, *others], labels)
    strange = calibration.scores(usual._replace(distances=usual.distances * 3))
    np.testing.assert_allclose(strange, 0.05 * calibration.scores(usual))


def test_novelty_is_the_standardised_distance_to_the_nearest_genre():
    from scipy.spatial.distance import cdist

    labels = np.arange(600) % 3
    vectors = np.exp(np.random.default_rng(0).standard_normal((600, 6)) + labels[:, None]).astype(np.float32)
    novelty = Novelty.fit(vectors, labels, np.arange(1, 6))
    compressed = np.arcsinh(vectors[:, 1:] / novelty.knees)
    expected = [
        cdist(compressed, [own.mean(axis=0)], "seuclidean", V=own.var(axis=0) + 0.2 * compressed.var(axis=0)) ** 2
        for own in (compressed[labels == genre] for genre in range(3))
    ]
    np.testing.assert_allclose(novelty.distances(vectors), np.hstack(expected).min(axis=1), rtol=0.01)
