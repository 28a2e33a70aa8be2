"""From a file's bytes to blocks of samples.

libsndfile reads uncompressed files, whose size bounds their length. FFmpeg reads all others to
their end, since their headers may lack the length or only guess it.
"""

import io
import itertools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

from mishear.errors import InputError
from mishear.inputs.notices import named_errors, say_once, shown

_BLOCK_FRAMES = 1 << 16
_COMPRESSED = ("FLAC", "OGG", "MP3")
_WARM_UP_S = 2.0
"""A lossy decoder needs the frames before the one that it is asked for."""
_MOST_DAMAGED_SHARE = 0.1
_STATED_LENGTH = ("flac", "mov")


class Block(NamedTuple):
    frames: NDArray[np.float32]
    """[frames, channels]"""
    rate: int


@dataclass(frozen=True)
class Encoded:
    """An audio file on disk or in memory, and what messages call it."""

    name: str
    content: Path | bytes

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Encoded":
        if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
            raise InputError(f"there is no audio file {shown(path)}")
        if Path(path).suffix.lower() == ".raw":
            raise InputError(f"{shown(path)} has no header that gives its rate: convert it to WAV")
        return cls(shown(path), Path(path))

    def blocks(self, start_s: float = 0.0) -> Iterator[Block]:
        """The samples from `start_s` on."""
        with self._named_errors():
            if plain := self._uncompressed():
                with plain:
                    yield from _plain_blocks(plain, start_s)
            else:
                with self._track() as track:
                    yield from _decoded_blocks(track, start_s, self.name)

    def stated_s(self) -> float | None:
        """The length, where the header can be believed."""
        with self._named_errors():
            if plain := self._uncompressed():
                with plain:
                    return float(plain.frames / plain.samplerate)
            with self._track() as track:
                if track.duration and track.container.format.name.startswith(_STATED_LENGTH):
                    return float(track.duration * track.time_base)
        return None

    def duration_s(self) -> float:
        """Without decoding, so a lossy encoder's padding may count: up to about 0.2 s."""
        if stated_s := self.stated_s():
            return stated_s
        with self._named_errors(), self._track() as track:
            lengths = (packet.duration or 0 for packet in track.container.demux(track))
            # Ogg's last packet may have a negative length, which FFmpeg gives as unsigned.
            ticks = sum(length for length in lengths if length < 1 << 31)
            counted_s = float(ticks * track.time_base)
        return counted_s or sum(len(frames) / rate for frames, rate in self.blocks())

    def holds_integers(self) -> bool:
        """Such samples cannot exceed full scale."""
        with self._named_errors():
            if plain := self._uncompressed():
                with plain:
                    return bool(plain.subtype.startswith("PCM"))
            with self._track() as track:
                return bool(track.format and track.format.name.startswith(("u8", "s16", "s32")))

    def _open(self) -> BinaryIO:
        content = self.content
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    def _uncompressed(self) -> soundfile.SoundFile | None:
        if self.name.lower().endswith((".mp3", ".aac")):
            return None  # libsndfile's MP3 decoder would write to standard error.
        source: Any = self._open() if isinstance(self.content, bytes) else self.content
        if isinstance(source, Path) and os.name == "posix":
            source = os.fsencode(source)
        try:
            plain = soundfile.SoundFile(source)
        except soundfile.LibsndfileError:
            return None
        # A recorder that was cut off, or wrote to a pipe, leaves the length at zero.
        if (
            plain.frames
            and plain.format not in _COMPRESSED
            and not plain.subtype.startswith("MPEG")
        ):
            return plain
        plain.close()
        return None

    @contextmanager
    def _track(self) -> Iterator[Any]:
        # A playlist may name other files or addresses: give FFmpeg no way to open them.
        options = {"protocol_whitelist": "none"}
        with (
            self._open() as file,
            av.open(
                _ForFfmpeg(file, self.name), "r", options=options, metadata_errors="ignore"
            ) as container,
        ):
            if not container.streams.audio:
                raise InputError("it holds none")
            yield container.streams.audio[0]

    def _named_errors(self) -> AbstractContextManager[None]:
        faults = av.FFmpegError, soundfile.LibsndfileError, OSError
        return named_errors(f"cannot read {self.name} as audio", *faults)


class _ForFfmpeg:
    """A file whose failed seeks return -1: PyAV would print their tracebacks."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self.name, self.read, self.tell = file, name, file.read, file.tell

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):
            return -1


def _plain_blocks(file: soundfile.SoundFile, start_s: float) -> Iterator[Block]:
    if start_s:
        file.seek(round(min(start_s * file.samplerate, file.frames)))
    while len(frames := file.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        yield Block(frames, file.samplerate)


def _decoded_blocks(track: Any, start_s: float, name: str) -> Iterator[Block]:
    frames = _frames(track, name)
    if (first := next(frames, None)) is None:
        return
    layout, rate = first.layout, first.sample_rate
    skip = round(start_s * rate)
    # Some containers keep time in milliseconds, which cannot place a sample.
    if start_s > 2 * _WARM_UP_S and first.pts is not None and track.time_base * rate <= 1:
        ahead = round((start_s - _WARM_UP_S) / track.time_base)
        track.container.seek(first.pts + min(ahead, 1 << 60), stream=track)
        frames, origin = _frames(track, name), first.pts
        if (first := next(frames, None)) is None:
            return
        skip -= round((first.pts - origin) * track.time_base * rate)
    # Files that were joined end to end may change their form on the way.
    for _, alike in itertools.groupby(itertools.chain([first], frames), _form):
        converter = av.AudioResampler("flt", layout, rate, frame_size=_BLOCK_FRAMES)
        for frame in itertools.chain(alike, [None]):
            for converted in converter.resample(frame):
                block = np.asarray(converted.to_ndarray(), np.float32)
                block = block.reshape(converted.samples, -1)
                if skip < len(block):
                    yield Block(block[max(skip, 0) :], rate)
                skip -= len(block)


def _form(frame: Any) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _frames(track: Any, name: str) -> Iterator[Any]:
    """Like a player, go on past a packet that is a tag or was cut off."""
    packets = damaged = 0
    for packet in track.container.demux(track):
        packets += 1
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            damaged += 1
    if damaged > 1 + _MOST_DAMAGED_SHARE * packets:
        raise InputError(f"{damaged} of its packets are damaged")
    if damaged and packets > damaged + 1:
        say_once(f"{name}: left out {damaged} of {packets} packets, which hold no valid audio")
