import io
import struct
import zlib

import pytest

from sparkgenre.audio.container import UnreadableError
from sparkgenre.audio.tags import read_tags
from tests.messy import music, write_audio


@pytest.fixture
def encode(tmp_path):
    def encode(suffix, **options):
        return write_audio(tmp_path / f"track{suffix}", music(0.3, 48000), 48000, **options).read_bytes()

    return encode


def read(content):
    return read_tags(io.BytesIO(content))


@pytest.mark.parametrize("suffix", [".mp3", ".flac", ".m4a", ".opus", ".wav", ".wma"])
def test_genre_and_artist_are_read_from_the_container_or_the_stream(encode, suffix):
    content = encode(
        suffix, tags={"genre": "Música; Hip-Hop/Rap", "artist": "Björk", "album": "Début"}, bit_rate=64_000
    )
    assert read(content) == (("Música", "Hip-Hop/Rap"), "Björk", "Début")


@pytest.mark.parametrize(("suffix", "codec"), [(".mka", "flac"), (".wv", "wavpack")])
def test_formats_that_tinytag_lacks_are_read_too(encode, suffix, codec):
    assert read(encode(suffix, codec=codec, tags={"genre": "Ska", "artist": "Band"})) == (("Ska",), "Band", None)


def test_an_untagged_file_has_no_tags(encode):
    assert read(encode(".mp3")) == ((), None, None)


def test_repeated_vorbis_comments_in_any_case_are_several_genres(encode):
    content = encode(".flac", tags={"GENRE": "Folk, World, & Country", "xxxxx": "Pop", "AlbumArtist": "Various"})
    assert read(content.replace(b"xxxxx=", b"Genre=")) == (("Folk, World, & Country", "Pop"), "Various", None)


def test_latin_1_tags_become_text(encode):
    content = encode(".wav", tags={"artist": "Caf?", "genre": "Vari?t?"})
    content = content.replace(b"Caf?", b"Caf\xe9").replace(b"Vari?t?", b"Vari\xe9t\xe9")
    assert read(content) == (("Variété",), "Café", None)


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize(
    ("frame", "genres"),
    [
        (b"\x0017", ("Rock",)),
        (b"\x00(17)Rock", ("Rock",)),
        (b"\x00(17)(8)Fusion", ("Rock", "Jazz", "Fusion")),
        (b"\x00(255)", ()),
        (b"\x00(12)Shoegaze", ("Other", "Shoegaze")),
        (b"\x00R&amp;B", ("R&B",)),
        (b"\x0080s", ("80s",)),
        (b"\x002-Step\x008\x00", ("2-Step", "Jazz")),
        (b"\x01" + "Rock\0\ufeffÉlectro".encode("utf-16"), ("Rock", "Électro")),
    ],
)
def test_id3_genres_are_numbers_only_when_they_are_nothing_else(encode, version, frame, genres):
    header = b"TCO" + len(frame).to_bytes(3) if version == 2 else b"TCON" + len(frame).to_bytes(4) + b"\0\0"
    tag = b"ID3" + bytes([version, 0, 0]) + (len(header + frame) + 10).to_bytes(4) + header + frame + bytes(10)
    assert read(tag + encode(".mp3", muxer_options={"id3v2_version": "0"})).genres == genres


def test_id3_inside_aiff_is_read_the_same_way(encode):
    assert read(encode(".aiff", tags={"genre": "80s"}, muxer_options={"write_id3v2": "1"})).genres == ("80s",)


def id3v1(genre_number):
    return b"TAG" + bytes(30) + b"Old".ljust(94, b"\0") + bytes([genre_number])


def id3v2(body, *, name=b"TCON", version=4, frame_flags=0):
    frame = name + len(body).to_bytes(4) + bytes([0, frame_flags]) + body
    return b"ID3" + bytes([version, 0, 0]) + len(frame).to_bytes(4) + frame


def ape(**fields):
    items = b"".join(struct.pack("<II", len(text), 0) + key.encode() + b"\0" + text for key, text in fields.items())
    return items + b"APETAGEX" + struct.pack("<IIII8x", 2000, len(items) + 32, len(fields), 0)


def test_an_mp3s_tags_rank_id3v2_then_ape_then_id3v1(encode):
    bare, only_an_encoder = encode(".mp3", muxer_options={"id3v2_version": "0"}), id3v2(b"\0LAME", name=b"TSSE")
    both = ape(Cover=bytes(2000), GENRE=b"Ska\0Dub", Artist=b"Band")
    assert read(only_an_encoder + bare + id3v1(17)) == (("Rock",), "Old", None)
    assert read(bare + both) == (("Ska", "Dub"), "Band", None)
    assert read(bare + both + id3v1(17)).genres == ("Ska", "Dub")
    assert read(id3v2(b"\0Jazz") + bare + both + id3v1(17)).genres == ("Jazz",)


def test_an_id3_frames_flags_never_make_another_genre(encode):
    bare, text = encode(".mp3", muxer_options={"id3v2_version": "0"}), b"\1" + "80s".encode("utf-16")
    length, unsynchronised = len(text).to_bytes(4), text.replace(b"\xff", b"\xff\0")
    assert read(id3v2(length + text, frame_flags=1) + bare).genres == ("80s",)
    assert read(id3v2(length + unsynchronised, frame_flags=3) + bare).genres == ("80s",)
    assert read(id3v2(length + zlib.compress(text), frame_flags=9) + bare).genres == ()
    assert read(id3v2(length + text, name=b"TPE1", frame_flags=1) + bare).artist == "80s"
    frame = id3v2(text, version=3)[10:].replace(b"\xff", b"\xff\0")
    assert read(b"ID3\3\0\x80" + len(frame).to_bytes(4) + frame + bare).genres == ("80s",)


def test_repeated_mp4_atoms_are_several_genres_and_the_first_artist(encode):
    content = encode(".m4a", tags={"genre": "Rock", "comment": "Rock2", "artist": "Band", "composer": "Guest"})
    tags = read(content.replace(b"\xa9cmt", b"\xa9gen").replace(b"\xa9wrt", b"\xa9ART"))
    assert (sorted(tags.genres), tags.artist) == (["Rock", "Rock2"], "Band")


def test_a_file_that_is_not_audio_is_an_error():
    with pytest.raises(UnreadableError, match="not a supported audio format"):
        read(b"<html></html>")
