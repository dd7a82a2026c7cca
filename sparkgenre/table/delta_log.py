"""The Delta transaction log of a tag table: which files make up each version, and commits that never interleave."""

import json
import random
import re
import sys
import time
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from sparkgenre.errors import InputError, SparkgenreError
from sparkgenre.files import locations
from sparkgenre.files.stores import delta_options
from sparkgenre.table import data_files, migrations
from sparkgenre.table.data_files import DataFile, LostFileError
from sparkgenre.table.schema import FORMAT_VERSION, TAG_SCHEMA

HISTORY_DAYS = 30
COMMIT_TRIES = 100
FORMAT_KEY = "sparkgenre.formatVersion"
STAMP_KEY = "sparkgenre.taggedAt"
PROPERTIES = {
    FORMAT_KEY: str(FORMAT_VERSION),
    "delta.logRetentionDuration": f"interval {HISTORY_DAYS} days",
    "delta.deletedFileRetentionDuration": f"interval {HISTORY_DAYS} days",
    "delta.enableExpiredLogCleanup": "false",  # see `forget_expired_versions`
    "delta.checkpointInterval": "20",
}
_LAST_PATH = chr(sys.maxunicode)


class Commit(NamedTuple):
    version: int
    time_ms: int
    action: str | None
    run_id: str | None
    rows: int | None  # how many it changed
    stamp: int | None  # their `tagged_at`, in microseconds


@contextmanager
def table_errors(location: str) -> Iterator[None]:
    """Report a storage fault without the server's own words, which can quote credentials."""
    try:
        yield
    except LostFileError as error:
        raise SparkgenreError(_with_way_out(location, error)) from None
    except (OSError, DeltaError, pa.ArrowInvalid) as error:
        raise SparkgenreError(f"Cannot use the tag table {location}: {locations.describe(error)}.") from None


class DeltaLog:
    """One version of the table, the newest unless `version` says otherwise."""

    def __init__(self, location: str, version: int | None = None) -> None:
        self.location = location
        self._migrated: dict[DataFile, list[DataFile]] = {}  # kept between tries, so that a lost race costs little
        with table_errors(location):
            if not _is_table(location):
                _refuse_orphaned_files(location)
                raise InputError(f"There is no tag table at {location}.")
            uri, options = delta_options(location)
            self.delta = DeltaTable(uri, storage_options=options)
            self._check_format()
            if version is not None:
                self._go_back(version)

    @classmethod
    def open_if_there(cls, location: str) -> "DeltaLog | None":
        """The table, or None where one could be made. Any other place is refused."""
        with table_errors(location):
            if not _is_table(location) and _is_free(location):
                return None
        return cls(location)

    @classmethod
    def open_or_create(cls, location: str) -> "DeltaLog":
        if log := cls.open_if_there(location):
            return log
        with table_errors(location):
            _create(location)
        return cls(location)

    @property
    def version(self) -> int:
        return self.delta.version()

    @property
    def stamp(self) -> int:
        """The latest `tagged_at` given out up to this version, in microseconds."""
        return self.delta.transaction_version(STAMP_KEY) or 0

    def next_stamp(self) -> int:
        """The time now, but later than every earlier version's even if clocks disagree."""
        return max(time.time_ns() // 1000, self.stamp + 1)

    def files(self) -> list[DataFile]:
        """The files of this version, by first path. Another program's file may lack statistics, and so bounds."""
        return sorted(
            (
                DataFile(
                    unquote(add["path"]),
                    add["size_bytes"],
                    add["num_records"] or 0,
                    add.get("min.path") or "",
                    add.get("max.path") or _LAST_PATH,
                )
                for add in self._add_actions()
            ),
            key=lambda file: (file.first_path, file.name),
        )

    def commits(self, limit: int | None = None) -> Iterator[Commit]:
        """The commits still in the log, newest first."""
        for entry in self.delta.history(limit):
            notes = entry.get("sparkgenre") or {"action": entry.get("operation", "").lower()}
            yield Commit(entry["version"], entry.get("timestamp", 0), *map(notes.get, Commit._fields[2:]))

    def refresh(self) -> None:
        self.delta.update_incremental()
        self._check_format()

    def tries(self) -> Iterator[list[DataFile]]:
        """The newest files, again after each lost race. The caller leaves the loop once `try_commit` succeeds."""
        for attempt in range(COMMIT_TRIES):
            time.sleep(random.uniform(0, min(0.05 * attempt, 2)))
            self.refresh()
            yield self.files()
        raise SparkgenreError(f"Gave up after {COMMIT_TRIES} tries: other runs keep changing {self.location}.")

    def try_commit(
        self, added: Collection[DataFile], removed: Collection[DataFile], *, stamp: int | None, **notes: Any
    ) -> bool:
        """Make the next version, unless another writer has. Without a `stamp`, rows only move between files.

        A table of an earlier format is migrated by the same commit, which then replaces every file.
        """
        migrating = self._columns() != TAG_SCHEMA.names
        if migrating:
            added, removed = [*added, *self._migrate(set(self.files()) - set(removed))], []
        now, changes_rows = time.time_ns() // 1_000_000, migrating or stamp is not None
        actions: list[AddAction | RemoveAction] = [
            *(AddAction(file.name, file.size, {}, now, changes_rows, _statistics(file)) for file in added),
            *(RemoveAction(quote(file.name), changes_rows, now, file.size, {}) for file in removed),
        ]
        properties = CommitProperties(
            custom_metadata={"sparkgenre": {**notes, "stamp": stamp}},
            max_commit_retries=0,  # Delta would retry without knowing that paths and ids must stay unique
            app_transactions=None if stamp is None else [Transaction(STAMP_KEY, stamp)],
        )
        version = self.version + 1
        try:
            mode, schema = ("overwrite", TAG_SCHEMA) if migrating else ("append", self.delta.schema())
            self.delta.create_write_transaction(actions, mode, schema, commit_properties=properties)
        except CommitFailedError:
            if locations.exists(locations.join(self.location, "_delta_log", f"{version:020}.json")):
                return False
            raise
        self.delta.load_as_version(version)
        self._declare_format()
        return True

    def forget_expired_versions(self) -> None:
        """Delete the log entries that no version current within HISTORY_DAYS needs.

        Delta goes by when a version was made, and so drops the one before a bad run that follows a quiet month.
        """
        cutoff_ms = (time.time() - HISTORY_DAYS * 86_400) * 1000
        oldest_needed = next((commit.version for commit in self.commits() if commit.time_ms < cutoff_ms), 0)
        folder = locations.join(self.location, "_delta_log")
        versions = {name: int(name[:20]) for name in locations.names(folder) if name[:20].isdecimal()}
        checkpoints = (version for name, version in versions.items() if name[20:] == ".checkpoint.parquet")
        first_kept = max((version for version in checkpoints if version <= oldest_needed), default=0)
        for name, version in versions.items():  # oldest first, so that a kill leaves no gap
            if version < first_kept:
                locations.remove(locations.join(folder, name))

    def _migrate(self, files: set[DataFile]) -> list[DataFile]:
        """Write `files` again in the current format, so that other Delta readers see the new columns' values too."""

        def rewrite(file: DataFile) -> list[DataFile]:
            if file not in self._migrated:
                self._migrated[file] = data_files.write(self.location, data_files.read(self.location, file))
            return self._migrated[file]

        return [new for written in data_files.in_threads(rewrite, files) for new in written]

    def _declare_format(self) -> None:
        """Set the property by which earlier releases know to ask for an upgrade.

        deltalake cannot do so in the commit that migrates. The columns say how to read a version, so nothing depends
        on this second commit: if it is lost to a kill or a race, the next write makes it.
        """
        if self.delta.metadata().configuration[FORMAT_KEY] != str(FORMAT_VERSION):
            notes = {"sparkgenre": {"action": f"declare format {FORMAT_VERSION}"}}
            with suppress(CommitFailedError):
                self.delta.alter.set_table_properties(
                    {FORMAT_KEY: str(FORMAT_VERSION)},
                    raise_if_not_exists=False,
                    commit_properties=CommitProperties(custom_metadata=notes, max_commit_retries=0),
                )

    def _columns(self) -> list[str]:
        return [field.name for field in self.delta.schema().fields]

    def _add_actions(self) -> list[dict[str, Any]]:
        actions = pa.table(self.delta.get_add_actions(flatten=True))
        wanted = {"path", "size_bytes", "num_records", "min.path", "max.path"}
        return actions.select([name for name in actions.column_names if name in wanted]).to_pylist()

    def _go_back(self, version: int) -> None:
        if not 0 <= version <= self.version:
            raise InputError(f"{self.location} has no version {version}; its newest is {self.version}.")
        try:
            self.delta.load_as_version(version)
        except DeltaError:
            raise InputError(
                f"Version {version} of {self.location} is gone: history is kept for {HISTORY_DAYS} days."
            ) from None

    def _check_format(self) -> None:
        found = self.delta.metadata().configuration.get(FORMAT_KEY, "")
        if not found.isdecimal():
            raise InputError(f"{self.location} is a Delta table, but not a tag table made by sparkgenre.")
        if int(found) > FORMAT_VERSION:
            raise InputError(
                f"The tag table {self.location} has format {found}, and this sparkgenre knows formats up to "
                f"{FORMAT_VERSION}. Upgrade sparkgenre."
            )
        if self._columns() not in migrations.COLUMNS.values() or self.delta.protocol().min_reader_version > 1:
            raise InputError(
                f"Another program has changed the columns or the Delta protocol of the tag table {self.location}."
            )


def _statistics(file: DataFile) -> str:
    """Whole paths as bounds: Delta writers keep a short prefix, which all of a library's paths may share."""
    bounds = {"minValues": {"path": file.first_path}, "maxValues": {"path": file.last_path}}
    return json.dumps({"numRecords": file.rows, **bounds, "nullCount": {"path": 0}})


def _is_table(location: str) -> bool:
    if re.search(r"[\[\]|\x00-\x1f\x7f]", location):
        raise InputError(f"A tag table's path cannot hold '[', ']', '|' or a control character: {location!r}.")
    if not locations.exists(locations.join(location, "_delta_log")):
        return False
    return DeltaTable.is_deltatable(*delta_options(location))


def _is_free(location: str) -> bool:
    """Whether a table can be made here: False if another run has just made one, and an error for other contents."""
    if locations.is_file(location):
        raise InputError(f"{location} is a file, and a tag table is a folder.")
    names = locations.names(location)
    if _is_table(location):
        return False
    _refuse_orphaned_files(location)
    # An earlier release's dry run may have left its summary here, and a killed creation an empty log.
    others = [name for name in names if not name.startswith(".") and not name.endswith(".json")]
    if set(others) - {"_delta_log"} or "model.json" in names:
        raise InputError(f"{location} holds other files and is not a tag table. Choose a new or empty folder.")
    return True


def _refuse_orphaned_files(location: str) -> None:
    has_data = locations.is_folder(location) and any(map(data_files.NAME.fullmatch, locations.names(location)))
    if has_data and not _is_table(location):
        raise InputError(
            f"{location} holds a tag table's data files, but its _delta_log is empty or gone. "
            "Restore that folder from a backup, or tag into a new folder."
        )


def _with_way_out(location: str, error: LostFileError) -> str:
    """The error's message, with the commands that make the table usable again."""
    log = DeltaLog(location)
    if error.file not in log.files():
        return str(error)

    def needs_file(version: int) -> bool:
        with suppress(InputError):  # an expired version
            return error.file in DeltaLog(location, version).files()
        return False

    kept = range(min(commit.version for commit in log.commits()), log.version + 1)
    before = kept[bisect_left(kept, True, key=needs_file)] - 1
    going_back = f" `sparkgenre rollback {location} {before}` goes back to before it was written." * (before in kept)
    return (
        f"{error} Restore it from a backup, or give up its {error.file.rows:,} rows with "
        f"`sparkgenre compact {location} --drop-damaged`; the next `tag` then makes them again.{going_back}"
    )


def _create(location: str) -> None:
    locations.require_writable(location)
    uri, options = delta_options(location)
    try:
        DeltaTable.create(
            uri,
            TAG_SCHEMA,
            configuration=PROPERTIES,
            storage_options=options,
            commit_properties=CommitProperties(max_commit_retries=0),
            raise_if_key_not_exists=False,
        )
    except DeltaError:
        if not _is_table(location):  # otherwise another run was first, which serves as well
            raise
