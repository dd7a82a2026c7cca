"""A trained model, and tagging files with it. Needs neither Spark nor Java."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from sparkgenre.audio.results import Outcome
from sparkgenre.compute.threads import limited_threads
from sparkgenre.files import locations
from sparkgenre.files.read_ahead import open_each
from sparkgenre.files.spelling import Location
from sparkgenre.library.genres import GenreMap
from sparkgenre.model import folder as model_folder
from sparkgenre.model.analysis import AnalysisError, analysing
from sparkgenre.model.classifier import Classifier, Score, Tag
from sparkgenre.model.embedder import Embedder, every_other, mean_window
from sparkgenre.model.format import pack, unpack
from sparkgenre.model.frames import Frames
from sparkgenre.model.provenance import Seen
from sparkgenre.model.recipe import Recipe
from sparkgenre.table.schema import TOP
from sparkgenre.tagging.listening import Hearing

_TAG_TYPES = (pa.string(), pa.float64(), TOP, pa.list_(pa.string()), pa.string())


class Segment(NamedTuple):
    start_s: float
    end_s: float
    genre: str
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """The tag of one track. Unless `status` is `ok` or `partial` it has no genre, and `reason` says why."""

    status: str
    reason: str | None = None
    genre: str | None = None
    confidence: float | None = None
    top: list[Score] | None = None
    duration_s: float | None = None
    timeline: list[Segment] | None = None
    genres: list[str] | None = None
    decoder_died: bool = False
    analysis_failed: bool = False

    @classmethod
    def untagged(cls, outcome: Outcome) -> "Prediction":
        return cls(outcome.status, outcome.reason, duration_s=outcome.duration_s, decoder_died=outcome.decoder_died)


class Listened(NamedTuple):
    prediction: Prediction
    vector: np.ndarray | None  # None if nothing was heard
    hearing: Hearing


class Judgement(NamedTuple):
    vector: np.ndarray
    scores: np.ndarray  # the probability of each genre
    votes: np.ndarray  # (windows or 1, genres), before calibration


@dataclass(frozen=True)
class Model:
    """An embedder and a classifier. Loading and saving one never changes it, whatever the release."""

    embedder: Embedder
    classifier: Classifier
    genre_map: GenreMap
    seen: Seen
    stored: model_folder.Stored = field(repr=False)

    @classmethod
    def of(cls, embedder: Embedder, classifier: Classifier, genre_map: GenreMap, seen: Seen) -> "Model":
        return cls(embedder, classifier, genre_map, seen, pack(embedder, classifier, genre_map, seen))

    @classmethod
    def load(cls, folder: Location) -> "Model":
        """Open a model folder, local or at a URI. Raises `InputError` if it is absent or damaged."""
        location = locations.canonical(folder)
        stored = model_folder.read(location)
        with model_folder.reporting_damage(location):
            return cls(*unpack(stored), stored)

    def save(self, folder: Location) -> None:
        """Write the model. One already there is replaced only once this one is whole."""
        model_folder.write(self.stored, locations.canonical(folder))

    @property
    def id(self) -> str:
        """A hash of the model's content."""
        return self.stored.id

    @property
    def genres(self) -> tuple[str, ...]:
        return self.classifier.genres

    @property
    def recipe(self) -> Recipe:
        return self.embedder.recipe

    @property
    def classifies_vectors(self) -> bool:
        """Whether a stored vector gives the tag. If not, the classifier votes over windows, and needs the audio."""
        return self.recipe.reads_vector

    def predict(self, path: Location, *, timeline: bool = False) -> Prediction:
        """Tag one file. A bad file gives a status and a reason, not an exception."""
        (prediction,) = self.predict_each([os.fspath(path)], timeline=timeline)
        return prediction

    def predict_each(self, paths: Iterable[str | None], *, timeline: bool = False) -> Iterator[Prediction]:
        """Tag files in order, reading ahead."""
        for file in open_each(paths):
            yield Prediction.untagged(file) if isinstance(file, Outcome) else self.listen(file, timeline).prediction

    def listen(self, file: BinaryIO, timeline: bool = False) -> Listened:
        hearing = Hearing(file, self.embedder.framer, self.recipe)
        segments: list[Segment] | None = [] if timeline else None
        one_pass = not (self.recipe.listen_seconds or self.classifies_vectors)  # the tag needs every window anyway
        try:
            with limited_threads(1), analysing():  # a product rounds differently when threads share it
                judged = self.judge(hearing, segments if one_pass else None)
                outcome = hearing.outcome
                if judged is None or outcome.status not in ("ok", "partial"):
                    return Listened(Prediction.untagged(outcome), None, hearing)
                (tag,) = self.classifier.tags(judged.scores[None], [hearing.content])
                if segments is not None and not one_pass and not tag.refusal:
                    whole = Hearing(file, self.embedder.framer, self.recipe, whole=True)
                    for block in whole:
                        segments += self._segments(block, self.embedder.each_window(block))
                    if whole.outcome.status == "unavailable":  # to be tried again, not kept with half a timeline
                        return Listened(Prediction.untagged(whole.outcome), None, hearing)
        except AnalysisError as error:
            return Listened(Prediction("unavailable", str(error), analysis_failed=True), None, hearing)
        if tag.refusal:
            return Listened(Prediction("not_music", tag.refusal, duration_s=outcome.duration_s), judged.vector, hearing)
        tagged = (tag.genre, tag.confidence, tag.top, outcome.duration_s, segments, tag.genres)
        return Listened(Prediction(outcome.status, outcome.reason, *tagged), judged.vector, hearing)

    def judge(self, blocks: Iterable[Frames], timeline: list[Segment] | None = None) -> Judgement | None:
        """One track's vector and scores, or None if it has no block. Windows that vote are added to `timeline`."""
        embedder, classifier, votes, distances = self.embedder, self.classifier, [], []

        def voting(block: Frames) -> np.ndarray:
            described = embedder.each_window(block)
            votes.append(classifier.votes(described))
            if classifier.novelty:
                distances.append(classifier.novelty.distances(described))
            if timeline is not None:
                timeline.extend(self._segments(block, described))
            return every_other(described)

        mean = embedder.mean(blocks) if self.classifies_vectors else mean_window(map(voting, blocks))
        if mean is None:
            return None
        vector = embedder.vector(mean)
        all_votes = classifier.votes(vector[None]) if self.classifies_vectors else np.concatenate(votes)
        scores = classifier.scores_of_votes(all_votes)
        if classifier.novelty:
            scores *= classifier.novelty.trust(np.concatenate(distances))
        return Judgement(vector, scores, all_votes)

    def tag_vectors(self, vectors: np.ndarray, contents: Sequence[str]) -> pa.Table:
        """The columns of `Tag` for stored vectors: exactly what `listen` gives for their tracks."""
        with limited_threads(1):
            tags = self.classifier.tags(self.classifier.scores_of_each(vectors), contents) if len(vectors) else []
        columns = (pa.array([tag[index] for tag in tags], kind) for index, kind in enumerate(_TAG_TYPES))
        return pa.table(list(columns), list(Tag._fields))

    def _segments(self, block: Frames, windows: np.ndarray) -> Iterator[Segment]:
        classifier = self.classifier
        scores = classifier.scores_of_each(self.embedder.space.vectors(windows) if self.classifies_vectors else windows)
        if classifier.novelty:
            scores *= [[classifier.novelty.trust(each)] for each in classifier.novelty.distances(windows)]
        seconds = (block.start_s + self.embedder.windows(block)).round(2).tolist()
        for (start, end), tag in zip(seconds, classifier.tags(scores, ["music"] * len(scores)), strict=True):
            yield Segment(start, end, str(tag.genre), tag.confidence or 0.0)
