"""The genres and artist that a file's own tags give."""

import re

from sparkgenre.audio import id3
from sparkgenre.audio.container import SeekableFile, Source, open_audio
from sparkgenre.audio.results import EmbeddedTags

__all__ = ["EmbeddedTags", "read_tags"]

_ARTIST_KEYS = ("artist", "author", "album_artist", "albumartist", "album artist")


def read_tags(file: SeekableFile) -> EmbeddedTags:
    """Raises OSError if reading fails, and UnreadableError if the file is not audio.

    Only `;` and NUL separate genres: "Hip-Hop/Rap" and "Folk, World, & Country" are one each.
    """
    source = Source(file)
    with open_audio(source) as (container, stream):
        pairs = [*stream.metadata.items(), *container.metadata.items()]
        tags = {key.lower(): text for key, value in pairs if (text := _repair(value).strip())}
        # FLAC's own comments outrank an ID3 tag that some ripper put in front.
        id3_genres = [] if container.format.name == "flac" and "genre" in tags else id3.genres(source)
    genres: dict[str, str] = {}
    for genre in filter(None, map(str.strip, id3_genres or tags.get("genre", "").split(";"))):
        genres.setdefault(genre.casefold(), genre)
    return EmbeddedTags(tuple(genres.values()), next((tags[key] for key in _ARTIST_KEYS if key in tags), None))


def _repair(text: str) -> str:
    """Bytes that were not UTF-8 arrive escaped; old taggers wrote Windows' Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: bytes([ord(byte[0]) & 0xFF]).decode("cp1252", "replace"), text)
