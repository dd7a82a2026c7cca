"""The stages after extraction, put together. Each finds its earlier results in the work folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.compute.threads import limited_threads
from sparkgenre.execution.cluster import Cluster
from sparkgenre.library.genres import GenreMap
from sparkgenre.model.embedder import Describer, Embedder
from sparkgenre.model.frames import Framer
from sparkgenre.model.provenance import Seen
from sparkgenre.model.recipe import Recipe
from sparkgenre.model.vector_space import VectorSpace
from sparkgenre.tagging.model import Model
from sparkgenre.training.encode import encode, read_parts
from sparkgenre.training.fit import calibrated, fit_vectors, fit_windows
from sparkgenre.training.learn import learn
from sparkgenre.training.score import score
from sparkgenre.training.selection import Membership, choose_tracks, hold_outs
from sparkgenre.training.summary import LabelSummary
from sparkgenre.training.usable import without_small_genres, without_stray_non_music
from sparkgenre.training.vectors import Embedded, Gathering
from sparkgenre.training.work import Track, Work, as_rows

_MOST_HELD = 2000


@dataclass(frozen=True)
class Trainer:
    cluster: Cluster
    work: Work
    recipe: Recipe
    framer: Framer
    genre_map: GenreMap = field(default_factory=GenreMap)
    summary: LabelSummary = field(default_factory=LabelSummary)

    def train(self, tracks: Sequence[Track], others: pa.Table | None = None) -> Model:
        """The embedder learns from `tracks`. A classifier of vectors also learns from the rows `others`."""
        if self.recipe.reads_vector:
            return self._train_on_vectors(tracks, others)
        # Calibrate on a hold-out that neither dictionary nor classifier saw.
        kept, held = self._hold_out(tracks)
        model = self._train_on_windows(tracks)
        if not held:
            return model
        trial = self._train_on_windows(kept)
        judged = {track: each for track, each in zip(held, score(self.cluster, trial, held), strict=True) if each}
        if (trial.genres, trial.classifier.exclusive) != (model.genres, model.classifier.exclusive) or not judged:
            return model
        tracks = list(compress(tracks, model.seen.has_tracks(track.path for track in tracks)))  # those it could analyse
        members, places = Membership.of(tracks), np.flatnonzero([track in judged for track in tracks])
        stands_for = np.array([track.stands_for for track in judged]) * members.stands_for(places)
        votes = [each.votes for each in judged.values()]
        classifier = calibrated(model.classifier, votes, members.targets()[places], stands_for)
        return Model.of(model.embedder, classifier, self.genre_map, model.seen)

    def embed(self, tracks: Sequence[Track]) -> tuple[Embedder, list[Track], np.ndarray]:
        """A new embedder, the tracks that it could analyse, and their vectors. The recipe must read the vector."""
        describer = self._learn(tracks)
        described = dict(read_parts(encode(self.cluster, self.work, describer, tracks), describer, self.summary))
        means = np.array([own[0] for own in described.values()])
        pairs = np.array([(own[0], copy) for own in described.values() for copy in own[1:]], np.float32)
        with limited_threads(1):  # the same numbers whatever the driver's cores
            space = VectorSpace.fit(means, *pairs.reshape(-1, 2, means.shape[1]).swapaxes(0, 1))
        return Embedder.of(describer, space), list(described), space.vectors(means)

    def prepare(self, tracks: Sequence[Track], *, encoding: bool) -> None:
        """Run `train` only as far as learning, or as far as encoding."""
        kept, held = self._hold_out(tracks)
        for subset in (kept, tracks) if held else (tracks,):
            describer = self._learn(subset)
            if encoding:
                encode(self.cluster, self.work, describer, subset)

    def _hold_out(self, tracks: Sequence[Track]) -> tuple[list[Track], list[Track]]:
        mask = np.zeros(len(tracks), bool)
        if self.recipe.calibrate and not self.recipe.reads_vector:
            mask = next(hold_outs(Membership.of(tracks), most=_MOST_HELD, seed=self.recipe.seed), mask)
        return list(compress(tracks, ~mask)), list(compress(tracks, mask))

    def _learn(self, tracks: Sequence[Track]) -> Describer:
        if self.recipe.reads_vector:  # an evaluation extracts more tracks than training would learn the dictionary from
            tracks = choose_tracks(tracks, limit=self.recipe.dictionary_tracks, seed=self.recipe.seed)
        return learn(self.cluster, self.work, self.recipe, self.framer, tracks)

    def _train_on_windows(self, tracks: Sequence[Track]) -> Model:
        describer = self._learn(tracks)
        parts = encode(self.cluster, self.work, describer, tracks)
        windows = np.empty((sum(sum(part.quotas) for part in parts), sum(describer.widths)), np.float16)
        counts, filled = {}, 0
        for track, own in read_parts(parts, describer, self.summary):
            windows[filled : filled + len(own)], counts[track] = own, len(own)
            filled += len(own)
        embedder, rows = Embedder.of(describer, VectorSpace.unfitted(windows.shape[1])), as_rows(list(counts))
        classifier = fit_windows(embedder, self.genre_map, rows, windows[:filled], np.array(list(counts.values())))
        return Model.of(embedder, classifier, self.genre_map, Seen.of(rows, digests=(t.digest for t in tracks)))

    def _train_on_vectors(self, tracks: Sequence[Track], others: pa.Table | None) -> Model:
        embedder, analysed, vectors = self.embed(tracks)
        rows = as_rows(analysed)
        gathering = Gathering(embedder, rows if others is None else pa.concat_tables([rows, others]))
        complete = [not track.thinned for track in analysed]  # the rest are heard again, as tagging would hear them
        rows = rows.filter(complete)
        gathering.add(gathering.places(rows["path"]), vectors[complete], rows["content"].to_pylist())
        gathering.add_decoded(self.cluster, self.work, self.summary)
        embedded = gathering.result()
        if others is not None:
            embedded = usable_part(embedded, self.recipe, self.summary)
        seen = Seen.of(embedded.rows, digests=(track.digest for track in tracks), vectors=embedded.vectors)
        return Model.of(embedder, fit_vectors(embedder, self.genre_map, embedded), self.genre_map, seen)


def usable_part(embedded: Embedded, recipe: Recipe, summary: LabelSummary) -> Embedded:
    """What a classifier can learn from, now that every track has been heard."""
    rows = without_small_genres(without_stray_non_music(embedded.rows, summary), recipe.min_tracks, summary)
    summary.use(rows)
    return Embedded(rows, embedded.vectors.subset(pc.index_in(rows["path"], embedded.rows["path"]).to_numpy()))
