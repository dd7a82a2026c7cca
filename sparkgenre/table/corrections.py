"""Editors' genres, which overrule the model's in the tag table until they are withdrawn."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from sparkgenre.errors import InputError
from sparkgenre.files import locations
from sparkgenre.files.spelling import Location
from sparkgenre.library import sheets
from sparkgenre.library.columns import heading_key
from sparkgenre.library.corrections import Corrections, as_stored, read_corrections
from sparkgenre.library.genres import ARROW, GenreMap
from sparkgenre.library.taxonomy import KnownGenres
from sparkgenre.table.delta_log import table_errors
from sparkgenre.table.row_files import FORMULA_START
from sparkgenre.table.schema import NAMES, TAG_SCHEMA, schema_of
from sparkgenre.table.scratch import Scratch
from sparkgenre.table.tag_table import TagTable, new_run_id

REVIEW_MARK = "review_rank"  # the column by which a review file is known
_AS_EXPORTED = ("source", "predicted_genre", "genres")  # the columns of an export that tell what `genre` held

# Reasons in `Corrected.left_out`.
UNKNOWN = "not in the table"
AMBIGUOUS = "matches more than one track"
OUTDATED = "corrected again or withdrawn since this export"

_CHANGE_SCHEMA = schema_of("path", "track_id", "genre", "genres")
_KEY_SCHEMA = schema_of("path", "track_id")
_EDITORS_SCHEMA = schema_of("path", "genre", "genres")

# Reads `given` and `tags`. Of a row's path and id, each counts only in the first form that matches a track.
_MATCH_EXACTLY = f"""
CREATE TABLE matches AS
SELECT number, 'path' AS key, 0 AS form, path FROM given SEMI JOIN tags USING (path)
UNION ALL SELECT number, 'id', 0, tags.path FROM given JOIN tags USING (track_id)
UNION ALL SELECT number, 'id', 1, tags.path
FROM given JOIN tags ON tags.track_id = given.track_id[2:] WHERE regexp_matches(given.track_id, '^''{FORMULA_START}')
"""
# A label file's paths start from the library, which the table does not know; and accents have two encodings.
_ENDINGS = """
CREATE TABLE endings AS
SELECT number, nfc_normalize(if(is_relative, regexp_replace(written_path, '^(\\.\\.?/)+', ''), path)) AS ending,
    len(string_split(ending, '/')) AS depth
FROM (FROM given SELECT *, NOT regexp_matches(written_path, '^(/|~/|[A-Za-z][A-Za-z0-9+.-]+:/)') AS is_relative)
WHERE path NOTNULL AND number NOT IN (SELECT number FROM matches WHERE key = 'path')
"""
_MATCH_ENDINGS = """
INSERT INTO matches SELECT number, 'path', 1, unnest([min(path), max(path)])
FROM tags JOIN (FROM endings WHERE depth = $depth)
    ON ending = nfc_normalize(array_to_string(string_split(path, '/')[-$depth:], '/'))
GROUP BY number
"""
# An export's row for an editor's genre is untouched if the table has that genre. If the correction has changed since,
# all that is known of the exported `genre` is that the row's `genres` held it: as JSON in CSV, else joined by ";".
_RESOLVE = """
CREATE TABLE resolved AS
WITH best AS (
    FROM matches QUALIFY form = min(form) OVER (PARTITION BY number, key)
), found AS (
    SELECT number, min(path) AS target, min(path) <> max(path) AS is_ambiguous FROM best GROUP BY number
)
SELECT given.*, if(is_ambiguous, NULL, target) AS target,
    (source = 'editor' AND label = editors.genre AND NOT is_ambiguous) IS TRUE AS is_untouched,
    CASE
        WHEN target ISNULL THEN $unknown
        WHEN is_ambiguous THEN $ambiguous
        WHEN is_untouched OR source IS DISTINCT FROM 'editor' THEN NULL
        WHEN exported IN (to_json(editors.genres)::TEXT, array_to_string(editors.genres, ';')) THEN NULL
        WHEN contains(exported, label) OR contains(exported, to_json(label)::TEXT) THEN $outdated
    END AS left_out
FROM given LEFT JOIN found USING (number) LEFT JOIN editors ON editors.path = target
"""
# Two rows may name one track, by its path and by its id.
_CHANGES = """
SELECT tags.path, tags.track_id, arg_min(resolved.genre, number) AS genre,
    arg_min(genres, number) FILTER (resolved.genre NOTNULL) AS first_genres,
    if(first_genres ISNULL, NULL, first_genres || list_sort(
        [name FOR name IN list_distinct(flatten(list(genres))) IF NOT list_contains(first_genres, name)]
    )) AS genres
FROM resolved JOIN tags ON tags.path = target
WHERE left_out ISNULL AND NOT is_untouched
GROUP BY tags.path, tags.track_id
"""
_COUNT_WITHDRAWN = f"SELECT count(*) FROM ({_CHANGES}) change SEMI JOIN editors USING (path) WHERE genre ISNULL"
_CORRECT = """
SELECT earlier.* EXCLUDE (tagged_at) REPLACE (
    coalesce(given.genre, earlier.predicted_genre) AS genre,
    coalesce(given.genres, earlier.predicted_genres) AS genres,
    if(given.genre ISNULL, 'model', 'editor') AS source,
    $run_id AS run_id
)
FROM given JOIN earlier ON earlier.path = given.path AND earlier.track_id IS NOT DISTINCT FROM given.track_id
WHERE (given.genre, given.genres) IS DISTINCT FROM (
    if(earlier.source = 'editor', earlier.genre, NULL), if(earlier.source = 'editor', earlier.genres, NULL)
)
"""


@dataclass
class Corrected:
    table_version_before: int | None = None
    table_version_after: int | None = None
    corrected: int = 0  # tracks that the file gives a genre
    withdrawn: int = 0  # tracks that had an editor's genre, and are the model's again
    changed: int = 0  # rows of the table; a correction that is already there changes none
    not_filled_in: int = 0  # rows of a review file or an export that are as they were written
    new_genres: list[str] = field(default_factory=list)  # that no track had
    left_out: dict[str, list[str]] = field(default_factory=dict)  # the paths, ids or rows, by reason


def correct(
    table_location: Location,
    file: Location,
    *,
    columns: Mapping[str, str] | None = None,
    genre_map: GenreMap | None = None,
) -> Corrected:
    """Store the genres in a label file as editors' own, in one commit. A blank withdraws a track's correction."""
    table, file = TagTable.open(table_location), locations.canonical(file)
    read = read_corrections(file, columns=columns, genre_map=genre_map, extra=(REVIEW_MARK, *_AS_EXPORTED))
    if is_export := _is_export(file, read):
        _require_visible_edits(file, columns or {})
    rows = read.rows.filter(~_is_as_written(is_export))
    rows = rows.append_column("exported", rows["genres"] if is_export else pa.nulls(len(rows), pa.string()))
    done, run_id = Corrected(table.version), new_run_id()
    while True:
        with table_errors(table.location), closing(Scratch()) as db:
            lineages = _load_tags(db, table)
            given = _with_genres(rows, KnownGenres(lineages))
            changes, left_out = _match(db, given)
            if left_out and not db.value("SELECT count(target) FROM resolved"):
                raise InputError(_nothing_matches(file, left_out))
            done.not_filled_in = len(read.rows) - db.value("SELECT count(*) FROM resolved WHERE NOT is_untouched")
            done.withdrawn = db.value(_COUNT_WITHDRAWN)
        version = table.version
        changed = table.change(_CHANGE_SCHEMA, [changes], _CORRECT, action="correct", run_id=run_id)
        done.changed += changed
        if table.version == version + bool(changed) or _all_in_place(table, changes):
            break
    done.table_version_after, done.left_out = table.version, read.left_out | left_out
    done.corrected = len(changes) - changes["genre"].null_count
    done.new_genres = sorted(set(pc.list_flatten(changes["genres"]).unique().to_pylist()) - lineages.keys())
    return done


def stored_corrections(table: TagTable) -> pa.Table:
    """`path`, `genre`, `genres`, `artist` and `album` of every corrected track, missing or not, by path."""
    columns = ["path", "genre", "genres", "artist", "album"]
    parts = table.scan(columns, pc.field("source") == "editor")
    return pa.concat_tables([TAG_SCHEMA.empty_table().select(columns), *parts]).sort_by("path")


def _is_export(file: str, read: Corrections) -> bool:
    return len(read.rows.filter(pc.field("source") == "model")) > 0 or sheets.has_column(file, "model_id")


def _require_visible_edits(file: str, columns: Mapping[str, str]) -> None:
    """Refuse an export in which every row would pass for an edit."""
    way_out = "Or keep only the rows that you edited, and only their path or track_id and their genre."
    if lacking := [name for name in _AS_EXPORTED if not sheets.has_column(file, name)]:
        raise InputError(
            f"{file} is an export that lacks {', '.join(lacking)}, so edited rows cannot be told from the others. "
            f"Export again and edit that. {way_out}"
        )
    if heading_key(heading := columns.get("genre", "genre")) != "genre":
        raise InputError(f"{file} is an export, whose edits must be in the column genre, not in {heading}. {way_out}")


def _is_as_written(is_export: bool) -> pc.Expression:
    """Rows that an editor has not touched: blanks in a review file; the model's and removed rows in an export."""
    is_blank = pc.list_value_length(pc.field("lineages")) == 0
    in_review = pc.field(REVIEW_MARK).is_valid() & is_blank
    by_editor = pc.coalesce(pc.field("source") == "editor", False)
    in_export = ~by_editor & (is_blank | (pc.field("label") == pc.field("predicted_genre")))
    return pc.coalesce(in_export if is_export else in_review, False)


def _load_tags(db: Scratch, table: TagTable) -> dict[str, list[str]]:
    """Load the table's keys as `tags`, and its corrections as `editors`.

    Gives each genre in the table, the model's first, with its known ancestors.
    """
    models: dict[str, list[str]] = {}
    editors: dict[str, list[str]] = {}
    corrections: list[pa.Table] = []
    columns = [*_KEY_SCHEMA.names, "genre", "genres", "source", "predicted_genre", "predicted_genres", "top"]

    def keys() -> Iterator[pa.Table]:
        for rows in table.scan(columns):
            _note_genres(models, pc.struct_field(pc.list_flatten(rows["top"]), "genre"))
            _note_genres(models, pc.list_flatten(rows["predicted_genres"]))
            _note_ancestors(models, rows["predicted_genre"], rows["predicted_genres"])
            corrected = rows.select(_EDITORS_SCHEMA.names).filter(pc.equal(rows["source"], "editor"))
            corrections.append(corrected)
            _note_genres(editors, pc.list_flatten(corrected["genres"]))
            _note_ancestors(editors, corrected["genre"], corrected["genres"])
            yield rows

    db.load("tags", _KEY_SCHEMA, keys())
    db.load("editors", _EDITORS_SCHEMA, corrections)
    return dict(sorted(models.items())) | {name: editors[name] for name in sorted(editors.keys() - models.keys())}


def _note_genres(known: dict[str, list[str]], names: pa.ChunkedArray) -> None:
    for name in names.unique().to_pylist():
        known.setdefault(name, [parent] if (parent := name.rpartition(ARROW)[0]) else [])


def _note_ancestors(known: dict[str, list[str]], tags: pa.ChunkedArray, lists: pa.ChunkedArray) -> None:
    """A row's genres begin with its tag's lineage."""
    distinct = tags.unique().drop_null()
    for tag, genres in zip(distinct.to_pylist(), lists.take(pc.index_in(distinct, tags)).to_pylist(), strict=True):
        for depth, name in enumerate(genres[: genres.index(tag) + 1]):
            known[name] = genres[:depth] or known[name]


def _with_genres(rows: pa.Table, known: KnownGenres) -> pa.Table:
    """The rows with `genre` and `genres` in place of `lineages`."""
    place = cache(known.place)
    stored = [as_stored([place(tuple(each)) for each in lineages]) for lineages in rows["lineages"].to_pylist()]
    rows = rows.drop_columns(["lineages", "genres"])
    rows = rows.append_column("genre", pa.array([each[0] for each in stored], pa.string()))
    return rows.append_column("genres", pa.array([each[1] for each in stored], NAMES))


def _match(db: Scratch, given: pa.Table) -> tuple[pa.Table, dict[str, list[str]]]:
    """One change for each track that is found in `tags`, and the names of the rows that are left out, by reason."""
    given = given.append_column("number", pa.arange(0, len(given)))
    db.load("given", given.schema, [given])
    db.run(_MATCH_EXACTLY)
    db.run(_ENDINGS)
    for (depth,) in db.rows("SELECT DISTINCT depth FROM endings"):
        db.run(_MATCH_ENDINGS, depth=depth)
    db.run(_RESOLVE, unknown=UNKNOWN, ambiguous=AMBIGUOUS, outdated=OUTDATED)
    left_out: dict[str, list[str]] = {}
    for name, reason in db.rows(
        "SELECT coalesce(written_path, track_id), left_out FROM resolved WHERE left_out NOTNULL ORDER BY 1"
    ):
        left_out.setdefault(reason, []).append(name)
    parts = (part.select(_CHANGE_SCHEMA.names).cast(_CHANGE_SCHEMA) for part in db.stream(_CHANGES))
    return pa.concat_tables([_CHANGE_SCHEMA.empty_table(), *parts]), left_out


def _all_in_place(table: TagTable, changes: pa.Table) -> bool:
    """False if a run that committed meanwhile has moved one of the tracks, so that its correction found no row."""
    wanted = set(zip(changes["path"].to_pylist(), changes["track_id"].to_pylist(), strict=True))
    for rows in table.scan(["path", "track_id"], paths=changes["path"]):
        wanted.difference_update(zip(rows["path"].to_pylist(), rows["track_id"].to_pylist(), strict=True))
    return not wanted


def _nothing_matches(file: str, left_out: dict[str, list[str]]) -> str:
    reasons = (
        f"{len(names):,} {reason}: {', '.join(map(repr, names[:10]))}{', ...' * (len(names) > 10)}"
        for reason, names in left_out.items()
    )
    return f"No row of {file} names a track of the table, so nothing was corrected. {'; '.join(reasons)}."
