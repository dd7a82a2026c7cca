"""The genres, artist and album that a file's own tags give, as they are written."""

import io
import os
import re
import struct
from functools import cache
from typing import Any

import av
from av.container import InputContainer
from tinytag import TinyTag, TinyTagException

from sparkgenre.audio.container import SeekableFile, Source, open_audio
from sparkgenre.audio.results import EmbeddedTags

__all__ = ["EmbeddedTags", "read_tags", "tags_of"]

Fields = dict[str, list[str]]  # by name, in lower case

_ARTIST_KEYS = ("artist", "author", "albumartist", "album_artist", "album artist")
_MAX_TAG_BYTES = 2**24
_MAX_VALUES, _MAX_CHARACTERS = 50, 1000
_ID3V1_BYTES, _APE_FOOTER_BYTES = 128, 32
# FFmpeg reads an ID3 genre such as "80s" as number 80, Folk, so its genre is not used where ID3 is the rule.
_ID3_FORMATS = ("mp3", "aiff", "dsf", "iff", "oma")
_GARBLED = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\ufffd]")
_GENRE_NUMBER = re.compile(r"\((?:([0-9]{1,3})|RX|CR)\)|([0-9]{1,3})$")


def read_tags(file: SeekableFile) -> EmbeddedTags:
    """Raises OSError if reading fails, and UnreadableError if the file is not audio."""
    with open_audio(Source(file)) as (container, stream):
        return tags_of(file, container, stream)


def tags_of(file: SeekableFile, container: InputContainer, stream: av.AudioStream) -> EmbeddedTags:
    """The tags of a file that FFmpeg has open. Raises only OSError: a tag that cannot be read is no tag."""
    source = Source(file)
    tiny, ape, ffmpeg = _tinytag_fields(source), _ape_fields(source), _ffmpeg_fields(container, stream)
    if source.fault:
        raise source.fault
    id3_genres = [name for value in _first([tiny], "tgen", "tgn") for name in _without_numbers(value)]
    if container.format.name == "flac":  # its own comments outrank an ID3 tag that some ripper put in front
        genres = _first([tiny, ffmpeg], "genre") or id3_genres
    else:
        is_id3 = container.format.name in _ID3_FORMATS or source.read_at(0, 3) == b"ID3"
        genres = id3_genres or _first([ape, tiny] if is_id3 else [ape, tiny, ffmpeg], "genre")
    artists, albums = _first([tiny, ape, ffmpeg], *_ARTIST_KEYS), _first([tiny, ape, ffmpeg], "album")
    names = dict.fromkeys(name.strip() for value in genres for name in value.split(";"))
    return EmbeddedTags(tuple(filter(None, names)), next(iter(artists), None), next(iter(albums), None))


def _first(readers: list[Fields], *keys: str) -> list[str]:
    """The values of the first of `keys` that any reader got as clean text."""
    for key in keys:
        for fields in readers:
            text = "\0".join(fields.get(key, ())).replace("&amp;", "&")  # whose semicolon would split a genre
            values = [value.strip("\ufeff \t\r\n") for value in text.split("\0")]
            if any(values) and not any(map(_GARBLED.search, values)):
                return [value[:_MAX_CHARACTERS] for value in values if value][:_MAX_VALUES]
    return []


class _RawGenreFrame:
    """A file in which ID3's genre frame has another name, so that TinyTag hands over its text untouched.

    TinyTag would make `(8)(17)` just Jazz, and `(12)Shoegaze` Other. It also overlooks the frame's flags.
    """

    def __init__(self, source: Source, start: int) -> None:
        self._source, self._start, self._flags = source, start, 0

    def read(self, size: int = -1) -> bytes:
        data = self._source.read(min(size, _MAX_TAG_BYTES) if size >= 0 else _MAX_TAG_BYTES)
        flags, self._flags = self._flags, 0
        if flags:
            has_length, is_unsynchronised, is_packed = flags & 1, flags & 2, flags & ~3
            text = data.replace(b"\xff\0", b"\xff") if is_unsynchronised else data
            return b"\0" if is_packed else text[4 if has_length else 0 :] or b"\0"
        if len(data) == 10 and data.startswith(b"TCON"):
            self._flags = data[9] if any(data[4:8]) else 0
            return b"TGEN" + data[4:]
        return b"TGN" + data[3:] if len(data) == 6 and data.startswith(b"TCO") else data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._source.seek(offset + self._start * (whence == os.SEEK_SET), whence)
        return self.tell()

    def tell(self) -> int:
        return self._source.tell() - self._start


def _tinytag_fields(source: Source) -> Fields:
    head = source.read_at(0, 28)
    start = min(int.from_bytes(head[20:], "little"), source.size) if head.startswith(b"DSD ") else 0  # its ID3 tag
    if re.match(rb"ID3[\2\3].[\x80-\xff]", head, re.DOTALL):  # the whole tag is unsynchronised
        source = Source(io.BytesIO(source.read_at(0, _MAX_TAG_BYTES).replace(b"\xff\0", b"\xff")))
    file: Any = _RawGenreFrame(source, start)
    file.seek(0)
    try:
        fields = TinyTag.get(file_obj=file, duration=False).as_dict()
    except TinyTagException:
        return {}
    return {key: values for key, values in fields.items() if isinstance(values, list)}


def _ape_fields(source: Source) -> Fields:
    """An APEv2 tag at the end, which neither TinyTag nor FFmpeg reads from an MP3."""
    end = source.size - _ID3V1_BYTES * (source.read_at(source.size - _ID3V1_BYTES, 3) == b"TAG")
    footer = source.read_at(end - _APE_FOOTER_BYTES, _APE_FOOTER_BYTES)
    if not footer.startswith(b"APETAGEX") or len(footer) < _APE_FOOTER_BYTES:
        return {}
    size, count = struct.unpack_from("<II", footer, 12)
    fields, offset = {}, end - size
    for _ in range(min(count, 1000)):
        item = source.read_at(offset, 264)  # the value's length, flags, and a key that ends with a null
        length, key = int.from_bytes(item[:4], "little"), item[8:].partition(b"\0")[0]
        offset += 9 + len(key) + length
        if length <= _MAX_CHARACTERS:
            fields[key.decode("latin-1").lower()] = [source.read_at(offset - length, length).decode(errors="replace")]
    return fields


def _ffmpeg_fields(container: InputContainer, stream: av.AudioStream) -> Fields:
    pairs = [*stream.metadata.items(), *container.metadata.items()]
    return {key.lower(): [_repair(value)] for key, value in pairs if value.strip()}


def _repair(text: str) -> str:
    """Bytes that were not UTF-8 arrive escaped; old taggers wrote Windows' Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: bytes([ord(byte[0]) & 0xFF]).decode("cp1252", "replace"), text)


def _without_numbers(value: str) -> list[str]:
    """ID3 writes Rock as `17` or `(17)`, and may follow numbers with a name."""
    names = []
    for rest in map(str.strip, value.split(";")):
        while reference := _GENRE_NUMBER.match(rest):
            names.append(_numbered_genre(int(reference[1] or reference[2] or 255)))
            rest = rest[reference.end() :]
        names.append(rest)
    return names


@cache
def _numbered_genre(number: int) -> str:
    """TinyTag has the list of names, and shows it only as an ID3v1 tag's genre. Empty for a number with no name."""
    tags = b"ID3\3".ljust(10, b"\0") + b"TAG".ljust(_ID3V1_BYTES - 1, b"\0") + bytes([min(number, 255)])
    return TinyTag.get(file_obj=io.BytesIO(tags), duration=False).genre or ""
