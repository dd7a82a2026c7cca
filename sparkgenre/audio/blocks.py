"""Cut mono samples into blocks, and choose a few of them as a training excerpt."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from sparkgenre.audio.mono import SILENCE
from sparkgenre.audio.results import BLOCK_S, SAMPLE_RATE, Block, Samples

MIN_SOUND_S = 1
EXCERPT_SPAN_S = 600
_BLOCK = BLOCK_S * SAMPLE_RATE
_STEP = SAMPLE_RATE // 50


def cut(pieces: Iterable[Samples], start_s: float) -> Iterator[Block]:
    """Blocks of 30 s; a remainder under half of that joins the block before it."""
    held: list[Samples] = []
    count = 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        while count >= _BLOCK + _BLOCK // 2:
            yield Block(start_s, _take(held, _BLOCK))
            count -= _BLOCK
            start_s += BLOCK_S
    if count:
        yield Block(start_s, _take(held, count))


def _take(held: list[Samples], count: int) -> Samples:
    taken = []
    while count:
        piece = held.pop(0)
        if len(piece) > count:
            held.insert(0, piece[count:])
        taken.append(piece[:count])
        count -= len(taken[-1])
    return np.concatenate(taken)


def has_sound(samples: Samples) -> bool:
    """Whether at least `MIN_SOUND_S` is not silent, counted in steps of 20 ms. A constant offset is silent."""
    needed = MIN_SOUND_S * SAMPLE_RATE // _STEP
    for start in range(0, len(samples), 2 * SAMPLE_RATE):
        part = samples[start : start + 2 * SAMPLE_RATE]
        steps = np.arange(0, len(part), _STEP)
        needed -= int(np.count_nonzero(np.maximum.reduceat(part, steps) - np.minimum.reduceat(part, steps) > SILENCE))
        if needed <= 0:
            return True
    return False


def excerpt(blocks: Iterable[Block], count: int, start_s: float, end_s: float | None) -> Iterator[Block]:
    """At most `count` blocks, spread evenly after the first; no block is asked for after the last one chosen.

    A silent block gives its turn to the next. If the track ends before `end_s`, blocks passed over make up the count.
    """
    expected = int(min(end_s - start_s, EXCERPT_SPAN_S) / BLOCK_S + 0.5) if end_s else count + 1
    if expected <= count:
        turns: Iterable[int] = range(count)
    else:
        turns = [1 + int((turn + 0.5) * (expected - 1) / count) for turn in range(count)]
    blocks = iter(blocks)
    chosen: list[Block] = []
    spare: deque[Block] = deque(maxlen=count)
    for filled, turn in enumerate(turns):
        for block in blocks:
            if block.start_s - start_s > (turn - 0.5) * BLOCK_S:
                break
            spare.append(block)
        else:
            chosen += list(spare)[filled - count :]
            break
        if spare:
            chosen.append(block)  # held back, so that spare blocks can still come in order
        else:
            yield block
    yield from sorted(chosen, key=lambda block: block.start_s)
