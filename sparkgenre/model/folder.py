"""A model's folder: `model.json`, and the arrays in the file that it names.

The arrays are written first and under a new name, so the one atomic write of `model.json` switches models.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from sparkgenre.errors import InputError
from sparkgenre.files import arrays, locations
from sparkgenre.files.outputs import output_folder, write_json
from sparkgenre.files.spelling import Location

FORMAT_VERSION = 2
_HEADER = "model.json"


class Stored(NamedTuple):
    """A model exactly as its folder holds it, in whatever format that is."""

    id: str
    header: dict[str, Any]
    tree: arrays.Tree

    @classmethod
    def of(cls, header: dict[str, Any], tree: arrays.Tree) -> "Stored":
        return cls(arrays.digest(tree, json.dumps(header)), header, tree)


def new_folder(text: Location, *, overwrite: bool) -> str:
    """The location of a folder that a model may be written to."""
    folder = output_folder(text)
    if locations.exists(locations.join(folder, _HEADER)) and not overwrite:
        raise InputError(f"{folder} already holds a model; pass --overwrite to replace it")
    return folder


def write(model: Stored, folder: str) -> None:
    """Only the arrays of the model that was there are deleted: any others may belong to a save that is under way."""
    replaced, content = _current_id(folder), arrays.to_bytes(model.tree)
    locations.write_bytes(_arrays_file(folder, model.id), content)
    write_json(locations.join(folder, _HEADER), {**model.header, "model_id": model.id})
    if not locations.exists(_arrays_file(folder, model.id)):  # an overlapping save replaced this very model
        locations.write_bytes(_arrays_file(folder, model.id), content)
    if replaced and replaced != _current_id(folder):
        with suppress(FileNotFoundError):
            spare = locations.read_bytes(_arrays_file(folder, replaced))
            locations.remove(_arrays_file(folder, replaced))
            if replaced == _current_id(folder):  # an overlapping save has just put it back
                locations.write_bytes(_arrays_file(folder, replaced), spare)


def read(folder: str) -> Stored:
    if not locations.exists(locations.join(folder, _HEADER)):
        raise InputError(f"there is no model at {folder}: it has no {_HEADER}")
    with reporting_damage(folder):
        while True:
            header = _header(folder)
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(f"the model at {folder} has format {header['format_version']}; upgrade sparkgenre")
            stored_id = header.pop("model_id")
            try:
                model = Stored.of(header, arrays.from_bytes(locations.read_bytes(_arrays_file(folder, stored_id))))
            except FileNotFoundError:
                if _current_id(folder) not in (stored_id, None):
                    continue  # it was replaced meanwhile
                raise ValueError("its arrays file is gone") from None
            if model.id != stored_id:
                raise ValueError("its content does not match its model_id")
            return model


@contextmanager
def reporting_damage(folder: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"the model at {folder} is damaged: {error}") from None


def _header(folder: str) -> dict[str, Any]:
    return json.loads(locations.read_bytes(locations.join(folder, _HEADER)))


def _current_id(folder: str) -> str | None:
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        found = str(_header(folder)["model_id"])
        return found if found.isalnum() else None
    return None


def _arrays_file(folder: str, model_id: str) -> str:
    return locations.join(folder, f"arrays-{model_id}.npz")
