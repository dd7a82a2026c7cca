"""How a run changes rows: SQL for `TagTable.change`, each rule with the schema of what it is given.

Under every rule, a row whose `source` is 'editor' keeps its `genre` and `genres`.
"""

import pyarrow as pa

from sparkgenre.table.schema import JUDGED, VERDICT_SCHEMA, schema_of

# Record what executors found (RESULT_SCHEMA). A result that equals its row changes nothing.
# A fault keeps the row's tag, as does an unchanged file that has become unreadable (archived, say).
# Only MOVE takes an id from a row, so that corrections go along. A run does that first, so a result that disagrees
# with the table has been overtaken: it gets no id that another row has, and is ignored if its path has another id.
RECORD = """
WITH one_per_path AS (
    FROM given SELECT * REPLACE (nullif(track_id, '') AS track_id, coalesce(crashed, false) AS crashed)
    QUALIFY row_number() OVER (PARTITION BY path ORDER BY status = 'unavailable', track_id) = 1
), result AS (
    SELECT result.* REPLACE (coalesce(own.track_id, if(
        holder.path IS NULL AND row_number() OVER (PARTITION BY result.track_id ORDER BY result.path) = 1,
        result.track_id, NULL
    )) AS track_id)
    FROM one_per_path result
    LEFT JOIN earlier own ON own.path = result.path
    LEFT JOIN earlier holder ON holder.track_id = result.track_id
    WHERE (own.track_id <> result.track_id) IS NOT TRUE
), judged AS (
    SELECT result, old,
        coalesce(result.size, old.size) IS NOT DISTINCT FROM old.size
            AND coalesce(result.modified_at, old.modified_at) IS NOT DISTINCT FROM old.modified_at AS same_file,
        result.crashed OR result.status IN ('unavailable', 'missing')
            OR result.status = 'unreadable' AND same_file AND old.path IS NOT NULL AS is_fault,
        CASE
            WHEN NOT result.crashed THEN 0
            WHEN NOT same_file OR coalesce(old.attempts, 0) = 0 THEN 1
            ELSE old.attempts + (old.run_id <> $run_id)::INTEGER
        END AS crashes,
        old.status = 'missing' AND result.status = 'unavailable' AND NOT result.crashed
            AND (result.size IS NULL OR result.reason = 'no such file or directory') AS still_missing,
        is_fault OR old.source = 'editor' AS keeps_genre
    FROM result LEFT JOIN earlier old ON old.path = result.path
), revised AS (
    SELECT old, {
        path: result.path,
        track_id: result.track_id,
        status: CASE
            WHEN crashes >= $max_attempts THEN 'unreadable'
            WHEN crashes > 0 THEN 'unavailable'
            WHEN still_missing THEN 'missing'
            ELSE result.status
        END,
        reason: if(still_missing, old.reason, result.reason),
        genre: if(keeps_genre, old.genre, result.genre),
        confidence: if(is_fault, old.confidence, result.confidence),
        top: if(is_fault, old.top, result.top),
        duration_s: if(is_fault, old.duration_s, result.duration_s),
        size: coalesce(result.size, old.size),
        modified_at: coalesce(result.modified_at, old.modified_at),
        model_id: if(is_fault, old.model_id, $model_id),
        attempts: crashes,
        timeline: CASE
            WHEN is_fault THEN old.timeline
            WHEN same_file AND old.model_id = $model_id THEN coalesce(result.timeline, old.timeline)
            ELSE result.timeline
        END,
        genres: if(keeps_genre, old.genres, result.genres),
        source: coalesce(old.source, 'model'),
        predicted_genre: if(is_fault, old.predicted_genre, result.genre),
        predicted_genres: if(is_fault, old.predicted_genres, result.genres),
        artist: if(same_file, coalesce(old.artist, result.artist), coalesce(result.artist, old.artist)),
        album: if(same_file, coalesce(old.album, result.album), coalesce(result.album, old.album)),
        embedder_id: if(is_fault, if(same_file, old.embedder_id, NULL), $embedder_id),
        vector_id: if(is_fault, if(same_file, old.vector_id, NULL), result.vector_id)
    } AS new
    FROM judged
)
SELECT new.*, $run_id AS run_id FROM revised
WHERE new IS DISTINCT FROM {
    path: old.path, track_id: old.track_id, status: old.status, reason: old.reason, genre: old.genre,
    confidence: old.confidence, top: old.top, duration_s: old.duration_s, size: old.size,
    modified_at: old.modified_at, model_id: old.model_id, attempts: old.attempts, timeline: old.timeline,
    genres: old.genres, source: old.source, predicted_genre: old.predicted_genre,
    predicted_genres: old.predicted_genres, artist: old.artist, album: old.album, embedder_id: old.embedder_id,
    vector_id: old.vector_id
}
"""

# Record another model's verdict on a stored vector, unless another run has replaced that vector meanwhile.
# A silent or too short track has no vector, and keeps its status and reason.
RETAG_SCHEMA = pa.schema([*schema_of("path", "track_id", "vector_id"), *VERDICT_SCHEMA])
RETAG = f"""
SELECT old.* EXCLUDE (tagged_at) REPLACE (
    if(new.vector_id IS NULL, old.status, new.status) AS status,
    if(new.vector_id IS NULL, old.reason, new.reason) AS reason,
    if(old.source = 'editor', old.genre, new.genre) AS genre,
    if(old.source = 'editor', old.genres, new.genres) AS genres,
    new.genre AS predicted_genre, new.genres AS predicted_genres, new.confidence AS confidence, new.top AS top,
    NULL::TEXT AS timeline, $model_id AS model_id, $run_id AS run_id
)
FROM given new JOIN earlier old USING (path)
WHERE old.vector_id IS NOT DISTINCT FROM new.vector_id AND old.embedder_id = $embedder_id
    AND old.model_id <> $model_id AND old.status IN {JUDGED}
"""

# Give each `path` its `track_id`, and perhaps the row of `old_path`. Paths, old paths and ids are each unique.
#   brings_row      the path's own row does not describe its file, so that of `old_path` is used if there is one
#   vacates         the row of `old_path` is deleted
#   modified_at     if given, the file is known to be the same and this is its new time; otherwise a row that is
#                   brought forgets its size, time and vector, so that the file is decoded even after a kill
# A correction goes with the row that is brought or deleted. Failing that, the path keeps its own correction, unless
# another track has taken the path. That correction then leaves with its id, or is set aside in a `missing` row of its
# own, from which the id can bring it back.
MOVE_SCHEMA = pa.schema(
    [
        *schema_of("path", "track_id", "modified_at"),
        *(("old_path", pa.string()), ("brings_row", pa.bool_()), ("vacates", pa.bool_())),
    ]
)
MOVE = """
WITH found AS (
    SELECT given AS move, own, holder,
        holder.path IS NOT NULL AND (given.brings_row OR own.path IS NULL)
            AND (own.track_id = given.track_id) IS NOT TRUE AS is_brought,  -- else another run has done it
        is_brought AND given.modified_at IS NULL AS is_unverified,
        (given.brings_row AND CASE
            WHEN own.track_id IS NULL THEN is_brought AND (own.status = 'missing' OR holder.source = 'editor')
            ELSE own.track_id <> given.track_id AND (is_brought OR own.status = 'missing' OR leaver.path IS NOT NULL)
        END) IS TRUE AS is_taken,
        own.source = 'editor' AND NOT is_taken AS keeps_correction,
        holder.source = 'editor' AND (is_brought OR given.vacates AND keeps_correction IS NOT TRUE) AS takes_correction,
        own.source = 'editor' AND is_taken AND leaver.brings_row IS NOT TRUE AS is_set_aside,
        leaver.path IS NOT NULL AS id_leaves
    FROM given
    LEFT JOIN earlier own ON own.path = given.path
    LEFT JOIN earlier holder ON holder.path = given.old_path
    LEFT JOIN given leaver ON leaver.old_path = given.path
    WHERE is_brought OR own.path IS NOT NULL AND (
        own.track_id IS DISTINCT FROM given.track_id OR given.vacates AND holder.path IS NOT NULL
    )
), chosen AS (
    SELECT move, is_brought, is_unverified, if(is_brought, holder, own) AS kept,
        CASE WHEN takes_correction THEN holder WHEN keeps_correction THEN own END AS corrected
    FROM found
)
SELECT kept.* EXCLUDE (tagged_at) REPLACE (
    move.path AS path, move.track_id AS track_id, $run_id AS run_id,
    coalesce(corrected.genre, kept.predicted_genre) AS genre,
    coalesce(corrected.genres, kept.predicted_genres) AS genres,
    coalesce(corrected.source, 'model') AS source,
    if(is_unverified, NULL, kept.size) AS size,
    if(is_brought, move.modified_at, kept.modified_at) AS modified_at,
    if(is_unverified, 0, kept.attempts) AS attempts,
    if(is_unverified, NULL, kept.embedder_id) AS embedder_id,
    if(is_unverified, NULL, kept.vector_id) AS vector_id
), if(move.vacates, move.old_path, NULL) AS deletes
FROM chosen
UNION ALL BY NAME
SELECT own.* EXCLUDE (tagged_at) REPLACE (
    own.path || '#replaced-' || epoch_us(own.tagged_at) AS path, if(id_leaves, NULL, own.track_id) AS track_id,
    'missing' AS status, 'another track took its path' AS reason, 0 AS attempts, $run_id AS run_id
)
FROM found WHERE is_set_aside
"""

# Take a manifest's artists and albums. A blank leaves the row's as it is.
RENAME_SCHEMA = schema_of("path", "track_id", "artist", "album")
RENAME = """
SELECT old.* EXCLUDE (tagged_at) REPLACE (
    coalesce(new.artist, old.artist) AS artist, coalesce(new.album, old.album) AS album, $run_id AS run_id
)
FROM given new JOIN earlier old USING (path)
WHERE coalesce(new.artist, old.artist) IS DISTINCT FROM old.artist
    OR coalesce(new.album, old.album) IS DISTINCT FROM old.album
"""

# Mark paths as `missing`, but not those that another run found after the stamp `seen_until`.
MARK_MISSING_SCHEMA = schema_of("path", "track_id")
MARK_MISSING = """
SELECT * EXCLUDE (tagged_at) REPLACE (
    'missing' AS status, 'gone from the library' AS reason, 0 AS attempts, $run_id AS run_id
)
FROM earlier SEMI JOIN given USING (path)
WHERE status <> 'missing' AND (epoch_us(tagged_at) <= $seen_until OR status = 'unavailable' OR run_id = $run_id)
"""
