import io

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
    content = encode(suffix, tags={"genre": "Música; Hip-Hop/Rap", "artist": "Björk"}, bit_rate=64_000)
    assert read(content) == (("Música", "Hip-Hop/Rap"), "Björk")


def test_an_untagged_file_has_no_tags(encode):
    assert read(encode(".mp3")) == ((), None)


def test_repeated_vorbis_comments_in_any_case_are_several_genres(encode):
    content = encode(".flac", tags={"GENRE": "Folk, World, & Country", "xxxxx": "Pop", "AlbumArtist": "Various"})
    assert read(content.replace(b"xxxxx=", b"Genre=")) == (("Folk, World, & Country", "Pop"), "Various")


def test_latin_1_tags_become_text(encode):
    content = encode(".wav", tags={"artist": "Caf?", "genre": "Vari?t?"})
    content = content.replace(b"Caf?", b"Caf\xe9").replace(b"Vari?t?", b"Vari\xe9t\xe9")
    assert read(content) == (("Variété",), "Café")


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize(
    ("frame", "genres"),
    [
        (b"\x0017", ("Rock",)),
        (b"\x00(17)Rock", ("Rock",)),
        (b"\x00(17)(8)Fusion", ("Rock", "Jazz", "Fusion")),
        (b"\x00(255)", ()),
        (b"\x0080s", ("80s",)),
        (b"\x002-Step\x008\x00", ("2-Step", "Jazz")),
        (b"\x01" + "Rock\0\ufeffÉlectro".encode("utf-16"), ("Rock", "Électro")),
    ],
)
def test_id3_genres_are_numbers_only_when_they_are_nothing_else(encode, version, frame, genres):
    header = b"TCO" + len(frame).to_bytes(3) if version == 2 else b"TCON" + len(frame).to_bytes(4) + b"\0\0"
    tag = b"ID3" + bytes([version, 0, 0]) + len(header + frame).to_bytes(4) + header + frame
    assert read(tag + encode(".mp3", muxer_options={"id3v2_version": "0"})).genres == genres


def test_id3_inside_aiff_is_read_the_same_way(encode):
    assert read(encode(".aiff", tags={"genre": "80s"}, muxer_options={"write_id3v2": "1"})).genres == ("80s",)


def test_a_file_that_is_not_audio_is_an_error():
    with pytest.raises(UnreadableError, match="not a supported audio format"):
        read(b"<html></html>")
