"""Commands on the tag table. None needs Spark, and each imports only its own workflow, so that it starts quickly."""

import json
from argparse import Namespace
from dataclasses import asdict

from sparkgenre.cli import console, inputs
from sparkgenre.files.outputs import output_file

_NAMES_SHOWN = 100


def export(options: Namespace) -> None:
    from sparkgenre.table import export as exporting

    done = exporting.Exported()
    _require_summary_apart(options)
    with inputs.summarised(options, done):
        settings = {"since": options.since, "by": options.by, "min_confidence": options.min_confidence}
        vars(done).update(vars(exporting.export(options.table, options.file, **settings)))
    print(f"Exported {done.rows:,} rows.")
    if done.removed:
        print(f"{done.removed:,} of them have the status removed.")
    if done.ungrouped:
        console.note(f"Left out {done.ungrouped:,} tracks that name no {options.by}.")
    if not options.by:
        print(f"For later changes, use --since {done.version}")


def review(options: Namespace) -> None:
    from sparkgenre.catalogue import review as reviewing

    tracks = reviewing.review(options.table, options.file, count=options.count)
    print(f"Wrote {tracks:,} tracks. Fill in the column genre, and give the file to `sparkgenre correct`.")


def correct(options: Namespace) -> None:
    from sparkgenre.library.columns import parse_columns
    from sparkgenre.library.genres import read_genre_map
    from sparkgenre.table import corrections

    done = corrections.Corrected()
    _require_summary_apart(options)
    with inputs.summarised(options, done):
        columns, genre_map = parse_columns(options.column), read_genre_map(options.genres) if options.genres else None
        vars(done).update(vars(corrections.correct(options.table, options.file, columns=columns, genre_map=genre_map)))
    print(
        f"Corrected {done.corrected:,} tracks and withdrew {done.withdrawn:,} corrections. "
        f"{done.changed:,} rows changed; the table is at version {done.table_version_after}."
    )
    if done.not_filled_in:
        print(f"Skipped {done.not_filled_in:,} rows that were not filled in or edited.")
    if done.new_genres:
        _note_names("Genres that are new to the table", done.new_genres)
    for reason, names in done.left_out.items():
        _note_names(f"Left out, {reason}", names)


def status(options: Namespace) -> None:
    if options.report:
        from sparkgenre.catalogue.status_page import write_status_page

        found, page = write_status_page(options.table, options.report)
        console.note(f"Wrote {page}")
    else:
        from sparkgenre.catalogue import status as counting

        found = counting.status(options.table)
    if options.json:
        print(json.dumps(asdict(found), indent=2))
        return
    print(f"{found.tracks:,} tracks at version {found.version}, in {found.files:,} files of {found.bytes:,} bytes.")
    if found.corrected:
        print(f"Editors corrected {found.corrected:,}; the model agrees with {found.agreed:,} of those.")
    counts = {"status": found.by_status, "genre": found.by_genre, "model": found.by_model}
    sections = [[{name: value, "tracks": count} for value, count in each.items()] for name, each in counts.items()]
    for rows in (*sections, found.versions, found.failure_reasons, found.failures):
        if rows:
            print()
            console.print_table([list(rows[0]), *(list(row.values()) for row in rows)])
    if found.failed > len(found.failures):
        print(f"and {found.failed - len(found.failures):,} more; `export` gives them all.")


def compact(options: Namespace) -> None:
    from sparkgenre.catalogue.index import refresh_indexes
    from sparkgenre.table import upkeep

    done = upkeep.compact(options.table, drop_damaged=options.drop_damaged)
    refresh_indexes(options.table)
    print(
        f"{done.files_before:,} files are now {done.files_after:,}; {done.files_deleted:,} expired ones were deleted."
    )
    if done.vector_parts_before:
        print(
            f"{done.vector_parts_before:,} files of vectors are now {done.vector_parts_after:,}; "
            f"{done.vectors_deleted:,} unused vectors were deleted."
        )
    if done.rows_dropped:
        print(f"Dropped {done.rows_dropped:,} rows of damaged files, with any corrections in them.")
        print("The next tag run makes the rows again.")


def rollback(options: Namespace) -> None:
    from sparkgenre.table import upkeep

    print(f"Version {upkeep.rollback(options.table, options.version)} has the rows of version {options.version}.")


def _require_summary_apart(options: Namespace) -> None:
    if options.summary:
        output_file(options.summary, inputs=[options.file])


def _note_names(title: str, names: list[str]) -> None:
    console.note(f"{title} ({len(names):,}):")
    for name in names[:_NAMES_SHOWN]:
        console.note(f"  {name}")
    if len(names) > _NAMES_SHOWN:
        console.note(f"  and {len(names) - _NAMES_SHOWN:,} more; --summary FILE names them all")
