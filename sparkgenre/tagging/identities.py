"""Which row belongs to which listed track: contradictions in a manifest, a library that moved, and ids that moved.

These steps of planning work on the plan's SQL tables `listing`, `known` (the tag table) and `pairs`.
"""

from collections.abc import Iterator

import pyarrow as pa

from sparkgenre.errors import InputError, SparkgenreError
from sparkgenre.files import locations
from sparkgenre.library.look_up import LOOK_UPS_PER_WAVE, look_up
from sparkgenre.library.tracks import Spread
from sparkgenre.table.schema import schema_of
from sparkgenre.table.scratch import Scratch

CONFLICT_EXAMPLES = 10
FEW_IDS = 3  # this many may always leave files that still exist, as when a master is delivered again
_FOUND_SCHEMA = schema_of("path", "size", "modified_at").append(pa.field("absent", pa.bool_()))

# A conflict goes the way the table already has it, so that it cannot flip from night to night.
_ONE_ENTRY_PER_PATH = """
CREATE TABLE repeated AS
    SELECT listing.*, first(listing.track_id) OVER (
        PARTITION BY path ORDER BY (listing.track_id = known.track_id) IS TRUE DESC, listing.track_id
    ) AS chosen_id
    FROM listing LEFT JOIN known USING (path) WHERE hash(path) IN (FROM suspects);
INSERT INTO conflicts SELECT DISTINCT path, track_id, path, chosen_id FROM repeated WHERE track_id <> chosen_id;
DELETE FROM listing WHERE hash(path) IN (FROM suspects);
INSERT INTO listing BY NAME
    SELECT * EXCLUDE (chosen_id) REPLACE (chosen_id AS track_id) FROM repeated
    QUALIFY row_number() OVER (PARTITION BY path ORDER BY absent, modified_at DESC, size DESC, artist, album) = 1;
DROP TABLE repeated;
"""

_ONE_PATH_PER_ID = """
CREATE TABLE losers AS
    SELECT path, listing.track_id, first(path) OVER (
        PARTITION BY listing.track_id ORDER BY absent, (listing.track_id = known.track_id) IS TRUE DESC, path
    ) AS chosen_path
    FROM listing LEFT JOIN known USING (path)
    WHERE listing.track_id IS NOT NULL AND hash(listing.track_id) IN (FROM suspects)
    QUALIFY path <> chosen_path;
INSERT INTO conflicts SELECT path, track_id, chosen_path, track_id FROM losers;
UPDATE listing SET track_id = NULL WHERE path IN (SELECT path FROM losers);
"""

# A manifest has no folder of its own: take the one below which most of a sample have the names that rows had.
_NEW_FOLDER = """
WITH sample AS (
    SELECT string_split(path, '/') AS names FROM listing ORDER BY hash(path) LIMIT 10000
), cut AS (
    SELECT array_to_string(names[:depth], '/') || '/' AS folder, array_to_string(names[depth + 1:], '/') AS rest
    FROM (SELECT names, unnest(range(1, len(names))) AS depth FROM sample)
)
SELECT folder FROM cut SEMI JOIN known ON known.path = $old || rest
WHERE folder <> $old GROUP BY folder ORDER BY count(*) DESC, folder LIMIT 1
"""

# Copying changes a file's time, so its size must vouch for it.
_FIND_LEFT_BEHIND = """
CREATE TABLE left_behind AS
    SELECT path, track_id, size, prefix.new || substr(path, length(prefix.old) + 1) AS new_path
    FROM known JOIN (SELECT DISTINCT unnest($old) AS old, unnest($new) AS new) prefix ON starts_with(path, prefix.old)
"""
_FIND_MOVES = """
CREATE OR REPLACE TABLE left_behind AS FROM left_behind ANTI JOIN (FROM listing WHERE NOT absent) USING (path);
CREATE TABLE moves AS
    SELECT listing.path, old.path AS old_path, old.track_id,
        if(listing.size = old.size, listing.modified_at, NULL) AS modified_at
    FROM left_behind old JOIN listing ON listing.path = old.new_path WHERE NOT listing.absent;
DROP TABLE left_behind;
CREATE OR REPLACE TABLE moves AS
    SELECT moves.* REPLACE (coalesce(own.track_id, moves.track_id) AS track_id),
        own.path IS NULL AS brings_row, true AS vacates
    FROM moves LEFT JOIN known own USING (path);
"""

_PREVIEW_MOVES = """
INSERT INTO known BY NAME
    SELECT known.* REPLACE (
        moves.path AS path, moves.modified_at AS modified_at, if(moves.modified_at IS NULL, NULL, size) AS size
    )
    FROM moves JOIN known ON known.path = moves.old_path WHERE brings_row;
DELETE FROM known WHERE path IN (SELECT old_path FROM moves);
UPDATE known SET track_id = moves.track_id FROM moves WHERE moves.path = known.path AND NOT brings_row;
"""

# An id at a new path brings its row, unless the path's own row still describes the file.
_FIND_CLAIMS = """
CREATE TABLE claims AS
    SELECT pairs.path, pairs.track_id, NULL::TIMESTAMPTZ AS modified_at, holder.path AS old_path,
        NOT pairs.same_file OR holder.path IS NOT NULL AND pairs.status = 'missing' AS brings_row,
        false AS vacates, false AS is_chained, holder.status, holder.size AS old_size
    FROM (FROM pairs WHERE track_id IS NOT NULL AND track_id IS DISTINCT FROM known_id) pairs
    LEFT JOIN known holder ON holder.track_id = pairs.track_id
    WHERE pairs.status IS NOT NULL OR holder.path IS NOT NULL
"""

_PREVIEW_CLAIMS = """
UPDATE claims SET vacates = true FROM found WHERE found.path = claims.old_path AND found.absent;
UPDATE claims SET is_chained = true WHERE old_path IN (SELECT path FROM claims);
UPDATE claims SET is_chained = true WHERE path IN (SELECT old_path FROM claims WHERE is_chained);
CREATE TABLE vacated AS SELECT old_path AS path FROM claims WHERE vacates EXCEPT SELECT path FROM claims;
DELETE FROM pairs WHERE path IN (FROM vacated) AND NOT listed;
UPDATE pairs SET status = NULL WHERE path IN (FROM vacated);
UPDATE pairs SET status = claims.status, same_file = false FROM claims
    WHERE claims.path = pairs.path AND brings_row AND old_path IS NOT NULL;
"""

_LEAVING_LIVE_FILES = """
SELECT count(*), min((track_id, old_path, claims.path)) FROM claims JOIN found ON found.path = claims.old_path
WHERE NOT found.absent AND coalesce(found.size = claims.old_size, true)
"""


def ask_storage(db: Scratch, paths: str, spread: Spread) -> None:
    """Create `found` (path, size, modified_at, absent): what storage says of each `path` that the query selects."""

    def found() -> Iterator[pa.Table]:
        unknown = f"SELECT path, NULL::BIGINT AS size, NULL::TIMESTAMPTZ AS modified_at FROM ({paths})"
        for rows in db.stream(unknown, LOOK_UPS_PER_WAVE):
            yield from look_up(rows, spread)

    db.load("found", _FOUND_SCHEMA, found())


def settle_conflicts(db: Scratch) -> tuple[int, list[str]]:
    """Leave each path and each id in `listing` once. Gives the number of contradictions, and examples."""
    db.run("CREATE TABLE conflicts (path TEXT, track_id TEXT, chosen_path TEXT, chosen_id TEXT)")
    for key, settle in (("path", _ONE_ENTRY_PER_PATH), ("track_id", _ONE_PATH_PER_ID)):
        # Hashes find the few repeats without grouping all the text.
        db.run(f"""CREATE OR REPLACE TABLE suspects AS
            SELECT hash({key}) AS key FROM listing WHERE {key} IS NOT NULL GROUP BY key HAVING count(*) > 1""")
        if db.value("SELECT count(*) FROM suspects"):
            db.run(settle)
    examples = db.rows("FROM conflicts ORDER BY ALL LIMIT $examples", examples=CONFLICT_EXAMPLES)
    return db.value("SELECT count(*) FROM conflicts"), [_describe_conflict(*example) for example in examples]


def follow_library(db: Scratch, old: str, root: str | None) -> int:
    """Create and count `moves`, for the rows below `old` whose tracks are now listed below `root` or in a manifest.

    After this, `known` shows the table as those moves will leave it.
    """
    if old == root:
        raise InputError(f"--moved-from names the library itself. Give the place where it was before, not {old}.")
    before = locations.prefixes(old)
    folders = [root] if root else [folder for (folder,) in db.rows(_NEW_FOLDER, old=before[0])]
    db.run(_FIND_LEFT_BEHIND, old=list(before), new=list(locations.prefixes(folders[0]) if folders else before))
    db.run(_FIND_MOVES)
    moves = db.value("SELECT count(*) FROM moves")
    if not (moves or db.value("SELECT count(*) FROM listing SEMI JOIN known USING (path)")):
        example = db.value("SELECT min(path) FROM known")
        raise InputError(
            f"No listed track has a row below {old}, so all would be decoded again. Check --moved-from: "
            + (f"the table has paths such as {example}." if example else "the table is empty.")
        )
    db.run(_PREVIEW_MOVES)
    return moves


def follow_ids(db: Scratch, spread: Spread, *, max_share: float) -> int:
    """Create and count `claims`, for the paths listed with another id than their row has.

    After this, `pairs` shows the table as those claims will leave it.
    """
    db.run(_FIND_CLAIMS)
    claims = db.value("SELECT count(*) FROM claims")
    if not claims:
        return 0
    ask_storage(db, "SELECT old_path AS path FROM claims WHERE old_path IS NOT NULL", spread)
    leaving, example = db.rows(_LEAVING_LIVE_FILES)[0]
    if leaving > FEW_IDS and leaving > max_share * (ids := db.value("SELECT count(track_id) FROM listing")):
        raise SparkgenreError(
            f"{leaving:,} of the {ids:,} listed ids belong to other files that still exist, so nothing was changed: "
            f"{example[0]!r} is {example[1]} in the table, and is listed for {example[2]}. Ids must be unique across "
            "manifests. If the library was copied, give --moved-from; if the ids did move, raise --max-moved."
        )
    db.run(_PREVIEW_CLAIMS)
    return claims


def _describe_conflict(path: str, track_id: str, chosen_path: str, chosen_id: str) -> str:
    if path == chosen_path:
        return f"{path} is listed with the ids {chosen_id!r} and {track_id!r}; the first is used."
    return f"The id {track_id!r} is listed for {chosen_path} and for {path}; the first has it."
