"""Compare a library's listing with the tag table, and decide what a run has to do. Planning writes nothing."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import SparkgenreError
from sparkgenre.files import locations
from sparkgenre.library.exclusions import IN_SYSTEM_FOLDER
from sparkgenre.library.tracks import TRACK_SCHEMA, Spread
from sparkgenre.table import rules
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.schema import HEARD, JUDGED, schema_of
from sparkgenre.table.scratch import Scratch
from sparkgenre.table.tag_table import TagTable
from sparkgenre.table.vector_store import VectorStore
from sparkgenre.tagging import identities
from sparkgenre.tagging.options import TagOptions

UPDATE_ROWS = 50_000  # in one commit, for changes that need no tagging
_CREDITS = ("artist", "album")
_VECTOR = ("embedder_id", "vector_id")
WORK_SCHEMA = pa.schema([*TRACK_SCHEMA, *schema_of(*_CREDITS), ("delivered", pa.bool_())])
_LISTING_SCHEMA = pa.schema([*TRACK_SCHEMA, *schema_of(*_CREDITS), ("absent", pa.bool_())])
_ALWAYS_KNOWN = (*TRACK_SCHEMA.names, "status", "model_id")

# DuckDB keeps within its memory only if a statement has one large join, so the steps below are kept apart.
_FORGET_LOST_VECTORS = """
CREATE OR REPLACE TABLE known AS
    SELECT known.* REPLACE (places.vector_id AS vector_id) FROM known LEFT JOIN places USING (vector_id)
"""

# Each path with what the listing and the table say of it. Most need nothing, and are left out here.
_PAIR = f"""
CREATE TABLE pairs AS
    SELECT path, listing.path IS NOT NULL AS listed, absent, listing.track_id, listing.size, listing.modified_at,
        listing.artist, listing.album, known.track_id AS known_id, known.size AS known_size,
        known.modified_at AS known_time, known.status, known.vector_id,
        (known.model_id <> $model_id) IS TRUE AS other_model,
        (known.embedder_id = $embedder_id::TEXT) IS TRUE AS same_embedder,
        same_embedder AND known.vector_id IS NOT NULL AS has_vector,
        (listing.size = known.size AND listing.modified_at = known.modified_at) IS TRUE AS same_file,
        known.path IS NOT NULL AND (
            coalesce(listing.artist, known.artist) IS DISTINCT FROM known.artist
            OR coalesce(listing.album, known.album) IS DISTINCT FROM known.album
        ) AS renamed
    FROM listing FULL JOIN known USING (path)
    WHERE NOT same_file OR absent OR listing.track_id IS NOT NULL AND listing.track_id IS DISTINCT FROM known_id
        OR status IN ('unavailable', 'missing', 'unreadable') OR other_model OR renamed
        OR $add_vectors AND status IN {HEARD} AND NOT has_vector OR $retry_failed AND status = 'partial'
"""

# Where a manifest disagreed with a file, the row has what was read. Only storage can say whether that has changed.
_MAY_BE_AS_READ = f"""
FROM pairs WHERE listed AND NOT absent AND NOT same_file AND status IN {(*JUDGED, "unreadable")}
    AND (size <> known_size OR status NOT IN ('ok', 'not_music') AND modified_at <> known_time)
"""
_KEEP_AS_READ = """
UPDATE pairs SET same_file = true, size = known_size, modified_at = known_time
FROM found WHERE found.path = pairs.path AND found.size = known_size AND found.modified_at = known_time
"""

_CHOOSE_WORK = f"""
CREATE TABLE candidates AS
    SELECT path, track_id, size, modified_at, artist, album, vector_id,
        (other_model AND status IN {JUDGED}) IS TRUE AS older_model,
        CASE
            WHEN status IS NULL THEN 'new'
            WHEN absent AND $marks THEN NULL
            WHEN status = 'missing' THEN if(absent OR size IS NULL, NULL, 'returned')
            WHEN status = 'unavailable' THEN 'unavailable'
            WHEN absent OR size IS NULL OR modified_at IS NULL THEN 'unverified'
            WHEN NOT same_file THEN 'changed'
            WHEN status IN ('unreadable', 'partial') AND $retry_failed THEN 'retry'
            WHEN older_model AND $retag THEN 'retag'
            WHEN status IN {HEARD} AND NOT has_vector AND $add_vectors THEN 'no_vector'
        END AS reason,
        reason IN ('new', 'changed') AS delivered,
        reason = 'retag' AND $from_store AND same_embedder AND (has_vector OR status NOT IN {HEARD}) AS from_store,
        CASE
            WHEN reason = 'new' THEN 0
            WHEN status IN ('unavailable', 'unreadable') OR reason = 'retry' THEN 3
            WHEN reason IN ('retag', 'no_vector') THEN 2
            ELSE 1
        END AS turn
    FROM pairs WHERE listed AND (reason IS NOT NULL OR older_model)
"""

_FIND_BINNED = """
INSERT INTO binned FROM gone WHERE starts_with(path, $prefix) AND regexp_matches(path[length($prefix):], $pattern)
    AND path NOT IN (FROM binned)
"""


class Plan:
    """What one run has to do. Each `listed` track is `unchanged`, `deferred` or counted in `by_reason`.

    `tracks` have TRACK_SCHEMA, and perhaps `artist`, `album` and `absent`. `root` is their folder, or None for a
    manifest. With no `table`, the plan is for an empty one. Only `retag` and `add_vectors` need `embedder_id`.
    The SQL table `work` in `db` holds what is due.
    """

    listed: int  # distinct paths
    unchanged: int  # need no new tag
    deferred: int  # need one, but were cut by the limit
    older_model: int  # listed tracks that this run leaves with another model's result
    by_reason: dict[str, tuple[int, int]]  # the tracks that are due, and the bytes of those to decode
    moved: int  # rows that follow the library to its new place
    id_changes: int  # rows that follow their id, or get another
    credit_changes: int  # rows that get the manifest's artist or album
    id_conflicts: int  # pairs of path and id that the listing contradicts, and that were ignored
    id_conflict_examples: list[str]

    def __init__(
        self,
        table: TagTable | None,
        tracks: Iterable[pa.Table],
        options: TagOptions,
        *,
        root: str | None,
        model_id: str,
        embedder_id: str | None,
        classifies_vectors: bool = True,
        spread: Spread = map,
    ) -> None:
        self.db = Scratch()
        self._table, self._options, self._root, self._spread = table, options, root, spread
        self._seen_until = table.log.stamp if table else 0
        from_store = options.retag and classifies_vectors and not options.timeline
        try:
            self.db.load("listing", _LISTING_SCHEMA, map(_as_listing, tracks))
            with table_errors(table.location) if table else nullcontext():
                self._load_known(embedder_id if from_store or options.add_vectors else None)
                self._pair(model_id, embedder_id)
                self._choose_work(from_store)
        except BaseException:
            self.db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.db.close()

    @property
    def to_decode(self) -> int:
        return self.db.value("SELECT count(*) FROM work WHERE NOT from_store")

    @property
    def from_store(self) -> int:
        """How many tracks can be retagged without their audio."""
        return self.db.value("SELECT count(*) FROM work WHERE from_store")

    def chunks(self, size: int) -> Iterator[pa.Table]:
        """The tracks to decode (WORK_SCHEMA): new ones, changed ones, renewals, then earlier failures, each by path."""
        columns = ", ".join(WORK_SCHEMA.names)
        for chunk in self.db.stream(f"SELECT {columns} FROM work WHERE NOT from_store ORDER BY turn, path", size):
            yield chunk.cast(WORK_SCHEMA)

    def sample(self, size: int) -> list[str]:
        """Paths from all over the library, the same in every run, that are not known to be gone."""
        gone = "SELECT path FROM pairs WHERE status = 'missing' OR absent AND $marks"
        query = f"SELECT path FROM listing WHERE path NOT IN ({gone}) ORDER BY hash(path) LIMIT {size:d}"
        return [path for (path,) in self.db.rows(query, marks=self._options.marks)]

    def update_rows(self, run_id: str) -> None:
        """Commit what needs no audio: moves, ids and credits. Call this before committing any tag."""
        table = self._table
        if table is None:
            return

        def commit(schema: pa.Schema, rule: str, action: str, chunks: Iterable[Iterable[pa.Table]]) -> None:
            for given in chunks:
                table.change(schema, given, rule, action=action, run_id=run_id)

        def in_chunks(query: str) -> Iterator[list[pa.Table]]:
            return ([rows] for rows in self.db.stream(f"{query} ORDER BY path", UPDATE_ROWS))

        if self.moved:
            commit(rules.MOVE_SCHEMA, rules.MOVE, "move", in_chunks("FROM moves"))
        if self.id_changes:
            # Swaps and chains read rows that they also replace, so they must share a commit.
            if self.db.value("SELECT count(*) FROM claims WHERE is_chained"):
                commit(rules.MOVE_SCHEMA, rules.MOVE, "assign ids", [self.db.stream("FROM claims WHERE is_chained")])
            commit(rules.MOVE_SCHEMA, rules.MOVE, "assign ids", in_chunks("FROM claims WHERE NOT is_chained"))
        if self.credit_changes:
            credits = "SELECT path, NULL AS track_id, artist, album FROM pairs WHERE renamed"
            commit(rules.RENAME_SCHEMA, rules.RENAME, "update credits", in_chunks(credits))

    def count_present(self) -> int:
        """The number of rows that are not `missing`, among those that the library speaks for."""
        scope, parameters = self._scope()
        return self.db.value(f"SELECT count(*) FROM known WHERE status <> 'missing' AND ({scope})", **parameters)

    def find_missing(self) -> int:
        """Count the rows whose tracks are gone from the library, and refuse if they are too many."""
        db, options = self.db, self._options
        scope, parameters = self._scope()
        unseen = f"SELECT path FROM pairs WHERE (absent OR NOT listed) AND status <> 'missing' AND ({scope})"
        db.run(f"CREATE OR REPLACE TABLE gone AS {unseen}", **parameters)
        # What is in a recycle bin or a snapshot is no track, however much there is of it and though its files exist.
        db.run("CREATE OR REPLACE TABLE binned (path TEXT)")
        for prefix in locations.prefixes(self._root) if self._root else ():
            db.run(_FIND_BINNED, prefix=prefix, pattern=IN_SYSTEM_FOLDER.pattern)
        db.run("DELETE FROM gone WHERE path IN (FROM binned)")
        if not options.complete:
            # A listing passes over files that exist: those excluded, or without an audio suffix.
            identities.ask_storage(db, "FROM gone", self._spread)
            db.run("CREATE OR REPLACE TABLE gone AS SELECT path FROM found WHERE absent")
        gone, binned = (db.value(f"SELECT count(*) FROM {name}") for name in ("gone", "binned"))
        if gone and gone > options.max_missing * (present := self.count_present() - binned):
            place = "in the table" if options.complete else f"under {self._root}" if self._root else "in the manifest"
            raise SparkgenreError(
                f"{gone:,} of the {present:,} tracks {place} are gone, more than the {options.max_missing * 100:g}% "
                f"allowed, so none was marked missing. Is the library {'whole' if options.complete else 'mounted'}? "
                "If they were deleted, raise --max-missing."
            )
        return gone + binned

    def mark_missing(self, run_id: str) -> int:
        """Give the status `missing` to the rows that `find_missing` finds, and count them."""
        if not (self._table and self.find_missing()):
            return 0
        keys = self.db.stream("SELECT path, NULL AS track_id FROM (FROM gone UNION FROM binned)")
        parameters = {"run_id": run_id, "seen_until": self._seen_until}
        return self._table.change(
            rules.MARK_MISSING_SCHEMA, keys, rules.MARK_MISSING, action="mark missing", **parameters
        )

    def _load_known(self, embedder_id: str | None) -> None:
        """Create `known` from the table's columns that matter, and with an `embedder_id`, `places` from the store."""
        db, table = self.db, self._table
        db.load("known", schema_of(*_ALWAYS_KNOWN, *_CREDITS, *_VECTOR), [])
        if table:
            has_credits = db.value("SELECT count(artist) + count(album) FROM listing")
            columns = [*_ALWAYS_KNOWN, *(_CREDITS if has_credits else ()), *(_VECTOR if embedder_id else ())]
            db.insert("known", table.scan(columns))
            if embedder_id:
                VectorStore(table.location, embedder_id).locate(db, "known")
                db.run(_FORGET_LOST_VECTORS)

    def _pair(self, model_id: str, embedder_id: str | None) -> None:
        db, options = self.db, self._options
        self.id_conflicts, self.id_conflict_examples = identities.settle_conflicts(db)
        old = options.moved_from and locations.canonical(options.moved_from)
        self.moved = identities.follow_library(db, old, self._root) if old else 0
        flags = {"add_vectors": options.add_vectors, "retry_failed": options.retry_failed}
        db.run(_PAIR, model_id=model_id, embedder_id=embedder_id, **flags)
        if self._root is None:
            identities.ask_storage(db, _MAY_BE_AS_READ, self._spread)
            db.run(_KEEP_AS_READ)
        self.id_changes = identities.follow_ids(db, self._spread, max_share=options.max_moved)
        self.credit_changes = db.value("SELECT count(*) FROM pairs WHERE renamed")

    def _choose_work(self, from_store: bool) -> None:
        db, options = self.db, self._options
        flags = {name: getattr(options, name) for name in ("retag", "retry_failed", "add_vectors", "marks")}
        db.run(_CHOOSE_WORK, from_store=from_store, **flags)
        cut = "" if options.limit is None else f"ORDER BY turn, path LIMIT {options.limit:d}"
        db.run(f"CREATE TABLE work AS FROM candidates WHERE reason IS NOT NULL {cut}")
        totals = db.rows("SELECT reason, count(*), sum(size) FILTER (NOT from_store) FROM work GROUP BY 1 ORDER BY 1")
        self.by_reason = {reason: (tracks, size or 0) for reason, tracks, size in totals}
        needed, older = db.rows("SELECT count(reason), count(*) FILTER (older_model) FROM candidates")[0]
        self.listed = db.value("SELECT count(*) FROM listing")
        self.unchanged = self.listed - needed
        self.deferred = needed - sum(tracks for tracks, _ in self.by_reason.values())
        self.older_model = older - db.value("SELECT count(*) FROM work WHERE older_model")
        db.run("DROP TABLE candidates")

    def _scope(self) -> tuple[str, dict[str, str]]:
        """An SQL condition for the rows that the library speaks for, and its parameters."""
        if self._options.complete:
            return "true", {}
        if self._root is None:  # a manifest may name only part of the catalogue
            return "path IN (SELECT path FROM listing)", {}
        plain, encoded = locations.prefixes(self._root)
        return "starts_with(path, $plain) OR starts_with(path, $encoded)", {"plain": plain, "encoded": encoded}


def _as_listing(tracks: pa.Table) -> pa.Table:
    columns = {
        field.name: tracks[field.name] if field.name in tracks.column_names else pa.nulls(len(tracks), field.type)
        for field in _LISTING_SCHEMA
    }
    ids = columns["track_id"].cast(pa.string())
    columns |= {"track_id": pc.if_else(pc.equal(ids, ""), None, ids), "absent": columns["absent"].fill_null(False)}
    return pa.table(columns)
