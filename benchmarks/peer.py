"""The peer: Yeh and Yang's tagger from librosa, SPAMS and scikit-learn, as a Spark job.

spark-submit benchmarks/peer.py LIBRARY MODEL OUTPUT, where MODEL is an `sdl-paper` model whose atoms it borrows.
Only its time is used, so its SVC is fitted to 200 stand-in windows: far cheaper to apply than a real one.
"""

import sys
from pathlib import Path

import numpy as np
from pyspark.sql import SparkSession
from sklearn.svm import SVC


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(row, second).sum(axis=1) for row in first])


def genre(path: str, atoms: np.ndarray, support: np.ndarray, svc: SVC) -> int:
    import librosa
    import spams

    samples = librosa.load(path)[0]
    power = np.abs(librosa.stft(samples / samples.std(), n_fft=1024, hop_length=512)) ** 2
    frames = librosa.util.normalize(np.log1p(power * (1e5 / (512 * 384))), norm=2)  # the recipe's floor
    codes = spams.lasso(np.asfortranarray(frames), D=atoms, lambda1=513**-0.5, pos=True, numThreads=1)
    sums = [codes[:, start : start + 215].sum(axis=1).A1 for start in range(0, max(1, codes.shape[1] - 214), 107)]
    histograms = librosa.util.normalize(np.sqrt(sums), norm=1, axis=1)
    return int(svc.decision_function(intersection(histograms, support)).sum(axis=0).argmax())


def main(library: str, model: str, output: str) -> None:
    (arrays,) = Path(model).glob("*.npz")
    atoms = np.asfortranarray(np.load(arrays)["views/spectrum/atoms"].T)
    support = np.random.default_rng(0).dirichlet(np.ones(atoms.shape[1]), 200).astype(np.float32)
    svc = SVC(kernel="precomputed").fit(intersection(support, support), np.arange(200) % 10)
    spark = SparkSession.builder.config("spark.log.level", "ERROR").getOrCreate()
    shared = spark.sparkContext.broadcast((atoms, support, svc))
    paths = spark.sparkContext.parallelize(sorted(map(str, Path(library).glob("*/*"))), 8)
    tags = paths.map(lambda path: (path, genre(path, *shared.value)))
    spark.createDataFrame(tags, "path string, genre int").write.mode("overwrite").parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
