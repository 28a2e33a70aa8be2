"""A recording of any length as it would be saved, of which memory holds only what is read."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Self

import numpy as np
import soundfile

from mishear.inputs.audio import FULL_SCALE, Audio, AudioLike, as_audio, stream_audio

_BLOCK_SAMPLES = 1 << 18
_PCM = np.dtype("<i2")


class _Spool:
    """A temporary file, which lasts as long as anything reads it."""

    def __init__(self) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def read(self, start: int, count: int) -> bytes:
        self.file.seek(start)
        return self.file.read(count)


@dataclass(frozen=True)
class Recording:
    """Mono and 16-bit, at a model's rate."""

    rate: int
    length: int
    _wav: _Spool
    _header_bytes: int
    _change: tuple[int, Audio] | None = None

    @classmethod
    def open(cls, source: AudioLike, rate: int, channel: int | None = None) -> Self:
        if isinstance(source, str | os.PathLike):
            blocks = stream_audio(source, rate, channel=channel)
        else:
            blocks = iter([as_audio(source).resampled(rate)])
        spool = _Spool()
        with soundfile.SoundFile(spool.file, "w", rate, 1, "PCM_16", format="WAV") as wav:
            for block in blocks:
                wav.write(block.pcm16())
            length = wav.frames
        return cls(rate, length, spool, spool.file.seek(0, os.SEEK_END) - _PCM.itemsize * length)

    def changed(self, start: int, clip: Audio) -> Self:
        """The recording as it was opened, with `clip` in place of the samples from `start` on."""
        return replace(self, _change=(start, clip))

    def read(self, part: slice) -> Audio:
        start, stop, _ = part.indices(self.length)
        place, count = self._header_bytes + _PCM.itemsize * start, max(0, stop - start)
        levels = np.frombuffer(self._wav.read(place, _PCM.itemsize * count), _PCM)
        samples = (levels / FULL_SCALE).astype(np.float32)
        if self._change:
            at, clip = self._change
            first, last = max(start, at), min(stop, at + len(clip.samples))
            if first < last:
                samples[first - start : last - start] = clip.samples[first - at : last - at]
        return Audio(samples, self.rate)

    def blocks(self) -> Iterator[Audio]:
        for start in range(0, self.length, _BLOCK_SAMPLES):
            yield self.read(slice(start, start + _BLOCK_SAMPLES))

    def wav_chunks(self) -> Iterator[bytes]:
        """Together they are what `Audio.wav_bytes` gives."""
        yield self._wav.read(0, self._header_bytes)
        yield from (block.pcm16().astype(_PCM).tobytes() for block in self.blocks())

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.wav_chunks():
            digest.update(chunk)
        return digest.hexdigest()
