"""Odd labels and failing tracks in training and evaluation. Spark is not the point, so tasks run in this process."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from threadpoolctl import threadpool_info

from sparkgenre import Model, SparkgenreError
from sparkgenre.audio import isolation
from sparkgenre.audio.results import Decoding, Outcome
from sparkgenre.cli.synthetic import STYLES, compose
from sparkgenre.compute.threads import limited_threads
from sparkgenre.evaluation.evaluate import evaluate_model
from sparkgenre.execution.cluster import Cluster
from sparkgenre.files.disk_matrix import DiskMatrix
from sparkgenre.files.read_ahead import open_each
from sparkgenre.model import codec_blindness
from sparkgenre.model.embedder import Describer
from sparkgenre.model.frames import Framer
from sparkgenre.model.recipe import load_recipe
from sparkgenre.table.corrections import correct
from sparkgenre.table.tag_table import TagTable
from sparkgenre.training import extract, fit
from sparkgenre.training.labelling import ROW_SCHEMA, LabelSource
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.train import RecipeChoice, extract_stage, finish, load_stage, train
from sparkgenre.training.vectors import Embedded, Gathering
from sparkgenre.training.work import read_frames
from tests.conftest import SMALL_RECIPE
from tests.messy import write_audio
from tests.speech import babble
from tests.tags import commit, commit_vectors, tagged

VECTORS = RecipeChoice(SMALL_RECIPE, {"classifier.reads": "vector"})


class InProcess(Cluster):
    def map(self, name, function, items, **options):
        return [function(item) for item in items]

    def shares(self, folder):
        return True


def labels_of(folder, **genres):
    return {str(path): genre for style, genre in genres.items() for path in sorted((folder / style).iterdir())}


def source(labels, **options):
    return LabelSource(pa.table({"path": list(labels), "genre": list(labels.values())}), **options)


def written(path, text):
    path.write_text(text)
    return str(path)


@pytest.fixture(scope="module")
def base(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base") / "model"
    labels = labels_of(library, metal="Metal", techno="Thrash", piano="Piano")
    train(InProcess(), source(labels), folder, VECTORS, LabelSummary())
    return folder


def test_a_few_files_that_are_gone_or_crash_do_not_stop_a_training_from_the_store(base, library, tmp_path, monkeypatch):
    model, labels = Model.load(base), labels_of(library, metal="Metal", piano="Piano")
    vectors = {path: model.listen(file).vector for path, file in zip(labels, open_each(labels), strict=True)}
    table = TagTable.open_or_create(tmp_path / "tags")
    commit_vectors(table, vectors, model.embedder.id, size=None)
    crash = Outcome("unavailable", "the decoder crashed", decoder_died=True)
    monkeypatch.setattr(isolation, "decode", lambda *_, **__: Decoding(ending(crash)))
    gone = [str(tmp_path / f"gone{number:02}.wav") for number in range(20)]
    for odd, reason in ((gone, "no such file"), ([str(library / "techno/00.wav")], "unavailable: the decoder crashed")):
        summary, more = LabelSummary(), source(labels | dict.fromkeys(odd, "Metal"))
        train(
            InProcess(),
            more,
            tmp_path / "new",
            RecipeChoice(),
            summary,
            base=base,
            table=table.location,
            overwrite=True,
        )
        assert (summary.used, summary.left_out) == (12, {reason: odd})
    with pytest.raises(SparkgenreError, match="12 of 12 tracks are unavailable"):
        train(InProcess(), source(labels), tmp_path / "none", RecipeChoice(), LabelSummary(), base=base)


def ending(outcome):
    yield from ()
    return outcome


def test_corrections_follow_the_synonyms_and_overrule_the_detector_of_speech(library, tmp_path):
    labels = labels_of(library, metal="Metal", piano="Piano")
    rap = str(write_audio(tmp_path / "rap.wav", babble(0), 22050))
    corrections = {rap: "Thrash", str(library / "piano/00.wav"): "Misc"}
    table = TagTable.open_or_create(tmp_path / "tags")
    commit(table, *map(tagged, corrections))
    correct(
        table.location,
        written(tmp_path / "edits.csv", "\n".join(map(",".join, [("path", "genre"), *corrections.items()]))),
    )
    genres, summary = written(tmp_path / "genres.csv", "name,genre\nThrash,Metal\nMisc,\n"), LabelSummary()
    train(InProcess(), source(labels, genres=genres), tmp_path / "model", VECTORS, summary, table=table.location)
    assert summary.by_genre == {"Metal": 7, "Piano": 5}
    assert list(summary.left_out.values()) == [[str(library / "piano/00.wav")]]


def test_a_model_is_not_marked_wrong_for_a_synonym(base, library, unseen, tmp_path):
    genres = written(tmp_path / "genres.csv", "name,genre\nThrash,Metal\nPiano,Keys\n")
    names = {"metal": "Metal", "techno": "Thrash", "piano": "Piano"}
    merged = source(labels_of(library, **names), genres=genres)
    train(InProcess(), merged, tmp_path / "new", RecipeChoice(), LabelSummary(), base=base)
    tests, report = labels_of(unseen, **names), tmp_path / "report"
    metrics = evaluate_model(InProcess(), source(tests), report, tmp_path / "new", against=base)
    assert (metrics["accuracy"], metrics["against"]["accuracy"]) == (1, 1)
    assert evaluate_model(InProcess(), source(tests, genres=genres), report, base)["accuracy"] == 1
    for scores in pq.read_table(report / "predictions.parquet")["scores"].to_pylist():
        assert dict(scores).keys() == {"Metal", "Keys"}
        assert sum(dict(scores).values()) == pytest.approx(1)


def test_training_says_when_a_genre_vanishes_after_the_dictionarys_sample(library, tmp_path):
    broken = {written(tmp_path / f"{number}.wav", "not audio"): "Polka" for number in range(4)}
    labels = labels_of(library, metal="Metal", piano="Piano") | broken
    choice, said = RecipeChoice(SMALL_RECIPE, {**VECTORS.settings, "dictionary_tracks": 6, "min_tracks": 2}), []
    train(InProcess(), source(labels), tmp_path / "model", choice, LabelSummary(), announce=said.append)
    assert "Polka (2)" in said[2]
    assert said[-2:] == ["Using 12 of 16 labelled tracks, in 2 genres.", "Genres: Metal (6), Piano (6)."]


def test_training_names_the_cause_when_no_track_can_be_analysed(library, tmp_path, monkeypatch):
    monkeypatch.setattr(Describer, "describe", lambda *_: 1 / 0)
    labels, said = source(labels_of(library, metal="Metal", piano="Piano")), []
    with pytest.raises(SparkgenreError, match="division by zero"):
        train(InProcess(), labels, tmp_path / "model", VECTORS, LabelSummary(), announce=said.append)
    assert said[-1].startswith("Left out 12")


def test_a_long_mix_leaves_bounded_frames_and_still_teaches_the_vector_that_tagging_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(extract, "_MOST_SECONDS", 70)
    short = {write_audio(tmp_path / f"{style}.wav", compose(style, 0, seconds=5), 22050): style for style in STYLES}
    mix = write_audio(tmp_path / "mix.wav", np.hstack([compose(style, 1, seconds=5) for style in STYLES] * 7), 22050)
    labels = {str(path): genre for path, genre in (short | {mix: "metal"}).items()}
    choice = RecipeChoice(SMALL_RECIPE, {**VECTORS.settings, "min_tracks": 1, "music_only": False})
    extract_stage(InProcess(), source(labels), tmp_path / "work", choice)
    extracted = load_stage(InProcess(), tmp_path / "work")
    (blocks,) = read_frames([track for track in extracted.tracks if track.path == str(mix)])
    assert [block.start_s for block in blocks] == pytest.approx([0, 120], abs=0.1)
    model = finish(extracted, print)
    assert model.seen.has_vectors(np.array([model.listen(file).vector for file in open_each(labels)])).all()


def test_a_large_set_of_nothing_but_corrections_is_still_calibrated(base, monkeypatch):
    monkeypatch.setattr(fit, "_MOST_REFITTED", 10)
    model = Model.load(base)
    rows = [{"genres": [genre], "stands_for": 1, "corrected": True, "content": "music"} for genre in "ab" * 10]
    vectors = DiskMatrix(20, model.embedder.width)
    vectors[np.arange(20)] = np.random.default_rng(0).integers(-50, 50, vectors.shape) + [[0], [50]] * 10
    embedder = replace(model.embedder, recipe=model.recipe.model_copy(update={"calibrate": True}))
    classifier = fit.fit_vectors(embedder, model.genre_map, Embedded(pa.Table.from_pylist(rows, ROW_SCHEMA), vectors))
    assert classifier.calibration.slope.any()


def test_frames_of_another_excerpt_are_not_reused():
    assert len({extract.frames_key(load_recipe(SMALL_RECIPE, {"excerpt_seconds": each})) for each in (30, 45)}) == 2


@pytest.mark.parametrize("count", [1, 2, 7, 8, 9])
def test_a_gathering_finds_the_place_of_every_path(count):
    paths = [f"/{name}" for name in "b演aZéc_~0"[:count]]
    gathering = Gathering(SimpleNamespace(width=1), pa.table({"path": paths}))
    assert gathering.places(pa.chunked_array([paths])).tolist() == list(map(sorted(paths).index, paths))


def test_a_timeline_that_storage_cuts_short_is_tried_again(base, unseen, monkeypatch):
    decodings = iter([isolation.decode, lambda *_, **__: Decoding(ending(Outcome("unavailable", "reading failed")))])
    monkeypatch.setattr(isolation, "decode", lambda *given, **options: next(decodings)(*given, **options))
    assert Model.load(base).predict(unseen / "metal/06.wav", timeline=True).status == "unavailable"


def test_listening_keeps_blas_to_one_thread(base, unseen, monkeypatch):
    threads, describe = set(), Describer.describe

    def counting(*given):
        threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return describe(*given)

    monkeypatch.setattr(Describer, "describe", counting)
    with limited_threads(2):
        list(Model.load(base).predict_each([str(unseen / "metal/06.wav")]))
    assert threads == {1}


def test_a_shipped_recipe_turned_to_windows_learns_from_degraded_copies():
    framer = Framer.build(load_recipe("fast", {"classifier.reads": "windows"}).frames)
    block = framer.frames(0, compose("metal", 0, seconds=2))
    degraded = codec_blindness.degraded(framer, block, 0, np.random.default_rng(0))
    assert not any(np.array_equal(degraded.values[name], block.values[name]) for name in block.values)


def test_one_dull_track_of_a_tiny_genre_is_no_codec():
    assert codec_blindness.ceiling({"ambient": [3100, 4000, 5500], "rock": [np.inf] * 3})[0] == np.inf
