"""Decode a file into blocks of mono samples, in this process. `isolation` does the same in a child process."""

from collections.abc import Callable, Generator, Iterator
from copy import copy

import av
from av.container import InputContainer

from sparkgenre.audio.blocks import MIN_SOUND_S, cut, excerpt, has_sound
from sparkgenre.audio.container import SeekableFile, Source, UnreadableError, failure, open_audio
from sparkgenre.audio.formats import MAX_CHANNELS, MAX_DURATION_S, MAX_SOURCE_RATE, MIN_SOURCE_RATE
from sparkgenre.audio.length import header_duration, is_cut_off, promised_duration, size_without_trailers
from sparkgenre.audio.mono import downmix, resample, skip_lead_in
from sparkgenre.audio.results import SAMPLE_RATE, Block, Decoding, Outcome

__all__ = ["SAMPLE_RATE", "Block", "Decoding", "Outcome", "decode"]

_BATCH = 2**16  # samples per channel: enough to hide Python's overhead, few enough to stay in the cache
_MAX_DEMUX_ERRORS = 100
_MAX_BYTES_WITHOUT_AUDIO = 2**26  # FFmpeg's parsers keep all they read while they look for the next frame
_LENGTH_TOLERANCE_S = 0.3  # codec delay and padding


def decode(
    file: SeekableFile, *, max_blocks: int | None = None, on_progress: Callable[[], None] = lambda: None
) -> Decoding:
    """Blocks of 30 s from the first sound on, without the silent ones, and then an outcome.

    `max_blocks` gives that many of the same blocks at most, from the first ten minutes; the outcome then speaks for
    the part that was decoded, with the header's duration. `on_progress` is called as audio decodes, silent or not.
    """
    return Decoding(_decode(file, max_blocks, on_progress))


def _decode(
    file: SeekableFile, max_blocks: int | None, on_progress: Callable[[], None]
) -> Generator[Block, None, Outcome]:
    try:
        source = Source(file)
        source.size = size_without_trailers(source)
        with open_audio(source) as (container, stream):
            track = _Track(source, container, stream, on_progress)
            start_s, pieces = skip_lead_in(downmix(track.batches()))
            blocks: Iterator[Block] = (block for block in cut(resample(pieces), start_s) if has_sound(block.samples))
            if max_blocks is not None:
                blocks = excerpt(blocks, max_blocks, start_s, track.header_s)
            has_music = False
            for block in blocks:
                has_music = True
                yield block
            return track.outcome(start_s, has_music=has_music)
    except (OSError, UnreadableError) as error:
        return failure(error)


class _Track:
    """One pass over an audio stream, which keeps count of what decoded and what did not."""

    def __init__(
        self, source: Source, container: InputContainer, stream: av.AudioStream, on_progress: Callable[[], None]
    ) -> None:
        if stream.codec_context is None:
            raise UnreadableError("there is no decoder for its codec")
        if stream.codec_context.sample_rate:
            _check_format(stream.codec_context.sample_rate, stream.codec_context.channels)
        stream.codec_context.thread_count = 1
        self._source, self._container, self._stream, self._on_progress = source, container, stream, on_progress
        self.header_s = header_duration(container, stream)
        self._promised_s = promised_duration(source, container, stream)
        _check_duration(self._promised_s or 0)
        if (self.header_s or 0) > MAX_DURATION_S:
            self._check_guessed_duration()
        self._decoded_s = 0.0
        self._finished = False
        self._gaps = 0
        self._lost_bytes = 0

    def _check_guessed_duration(self) -> None:
        """A guess can be ten times too long. Adding up the packets settles it, at a fraction of decoding's cost."""
        with open_audio(copy(self._source)) as (container, stream):
            tick_s = float(stream.time_base or 0)
            seconds = 0.0
            for packet in container.demux(stream):
                seconds += (packet.duration or 0) * tick_s
                _check_duration(seconds)
                self._on_progress()
        self.header_s = seconds

    def batches(self) -> Iterator[av.AudioFrame]:
        """The decoded audio in long frames, each of one format."""
        fifo = av.AudioFifo()
        decode_packet = self._stream.codec_context.decode
        in_gap = False
        self._source.allowance = _MAX_BYTES_WITHOUT_AUDIO
        for packet in self._packets():
            try:
                frames = decode_packet(packet)
            except av.FFmpegError:
                self._lost_bytes += packet.size if packet else 0
                in_gap = bool(self._decoded_s or fifo.samples)  # a little junk before or after the audio is no damage
                continue
            for frame in frames:
                if in_gap:
                    self._gaps += 1
                    in_gap = False
                frame.pts = None  # or the FIFO insists on continuous time stamps
                try:
                    fifo.write(frame)
                except ValueError:  # the format changed
                    yield from self._drain(fifo)
                    fifo = av.AudioFifo()
                    fifo.write(frame)
                if fifo.samples >= _BATCH:
                    yield from self._drain(fifo)
        self._gaps += self._source.allowance <= 0
        yield from self._drain(fifo)
        self._finished = True

    def _packets(self) -> Iterator[av.Packet | None]:
        for _ in range(_MAX_DEMUX_ERRORS):
            try:
                yield from self._container.demux(self._stream)
                return
            except av.FFmpegError:
                continue
        self._gaps += 1
        yield None  # flushes the decoder

    def _drain(self, fifo: av.AudioFifo) -> Iterator[av.AudioFrame]:
        if (batch := fifo.read()) is not None:
            _check_format(batch.sample_rate, batch.layout.nb_channels)
            self._decoded_s += batch.samples / batch.sample_rate
            _check_duration(self._decoded_s)
            if self._source.allowance > 0:
                self._source.allowance = _MAX_BYTES_WITHOUT_AUDIO
            self._on_progress()
            yield batch

    def outcome(self, lead_in_s: float, *, has_music: bool) -> Outcome:
        if not self._decoded_s:
            return Outcome("unreadable", "no audio could be decoded")
        duration_s = self._decoded_s if self._finished else self.header_s
        damage = self._damage()
        if has_music:
            return Outcome("partial" if damage else "ok", damage, duration_s)
        if self._decoded_s - lead_in_s < 1e-6:
            return Outcome("silent", damage or "the track is silent", duration_s)
        return Outcome("too_short", damage or f"less than {MIN_SOUND_S} s of sound", duration_s)

    def _damage(self) -> str | None:
        if self._finished and self._promised_s and self._decoded_s < 0.999 * self._promised_s - _LENGTH_TOLERANCE_S:
            return f"only {self._decoded_s:.1f} s of {self._promised_s:.1f} s could be decoded"
        if is_cut_off(self._source):
            return "the file is cut off"
        if self._gaps or self._lost_bytes > self._source.size / 10:
            return "damaged audio was skipped"
        return None


def _check_format(rate: int, channels: int) -> None:
    if not MIN_SOURCE_RATE <= rate <= MAX_SOURCE_RATE:
        raise UnreadableError(f"its sample rate of {rate} Hz is outside {MIN_SOURCE_RATE} to {MAX_SOURCE_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise UnreadableError(f"its {channels} channels are more than the limit of {MAX_CHANNELS}")


def _check_duration(seconds: float) -> None:
    if seconds > MAX_DURATION_S:
        raise UnreadableError(f"the track is longer than the limit of {MAX_DURATION_S / 3600:g} hours")
