"""The channels between none and a room: a delay, a codec, a telephone, or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import torch
from scipy.signal import firwin
from torch import Generator, Tensor

from mishear.channel.air import JUDGE_VERSION
from mishear.channel.base import Channel, Step
from mishear.channel.codecs import g711_round_trip, round_trip
from mishear.channel.devices import Gain
from mishear.channel.filters import convolve
from mishear.channel.gradients import on_audio, probe_step, straight_through
from mishear.channel.steps import Offset, WhiteNoise
from mishear.errors import InputError
from mishear.inputs.parts import PartFailure, import_object, is_reference, part_name, running_part
from mishear.storage.digests import content_digest

ChannelLike: TypeAlias = str | Channel | Step
NAMED_CHANNELS = ("delay", "codec", "telephone")
_OFFSET_S, _GAIN_DB, _NOISE_SNR_DB = (0.0, 0.05), (-6.0, 3.0), (40.0, 50.0)
_CODECS = (("mp3", 64), ("mp3", 32), ("opus", 24))
_BAND_HZ = (300, 3400)
_BAND_FILTER_S = 0.032


def open_channel(channel: ChannelLike, rate: int) -> Channel:
    """The channel that a name or a function stands for. A user's own is named and hashed.

    One channel serves verdicts and searches: its values are the real codecs', and its gradient
    passes straight through them.
    """
    if isinstance(channel, Channel) and channel.description != Channel(()).description:
        return replace(channel, steps=(_checked(channel, channel.description.get("name")),))
    name = part_name(channel)
    if name.lower() in NAMED_CHANNELS:
        return _built_in(name.lower(), rate)
    if isinstance(channel, str) and not is_reference(name):
        raise InputError(
            f"unknown channel {channel!r}: choose {', '.join(NAMED_CHANNELS)} or "
            "package.module:function; for rooms, give --rooms"
        )
    found = import_object(name) if isinstance(channel, str) else channel
    whole = found if isinstance(found, Channel) else Channel((found,))
    description = {**whole.description, "name": name, "sha256": content_digest(found)}
    probed = probe_step(found, f"the channel {name}", rate)
    return Channel((_checked(probed.step, name),), max(whole.extra_s, probed.extra_s), description)


def channel_name(description: Mapping[str, Any] | None) -> str | None:
    """The name in a verdict's `channel`; None for rooms, and for no channel."""
    return None if not description or "devices" in description else description.get("name")


def _checked(step: Step, name: object) -> Step:
    """A channel that cut the clip would pass for one that no example survives."""

    def checked(copies: Tensor, generator: Generator) -> Tensor:
        with running_part(f"the channel {name}"):
            heard = torch.as_tensor(step(copies, generator))
        if heard.ndim != 2 or len(heard) != len(copies) or heard.shape[1] < copies.shape[1]:
            raise PartFailure(
                f"the channel {name} returned the shape {list(heard.shape)} for "
                f"{list(copies.shape)}: it must return [copies, samples], with no fewer samples"
            )
        return heard

    return checked


def _built_in(name: str, rate: int) -> Channel:
    steps: list[Step] = [Offset(_OFFSET_S, rate), Gain(_GAIN_DB), WhiteNoise(_NOISE_SNR_DB)]
    description: dict[str, Any] = {
        "name": name,
        "version": JUDGE_VERSION,
        "offset_s": list(_OFFSET_S),
        "gain_db": list(_GAIN_DB),
        "noise_snr_db": list(_NOISE_SNR_DB),
    }
    if name == "codec":
        trips = (partial(round_trip, codec=codec, kbit_s=kbit_s) for codec, kbit_s in _CODECS)
        steps.append(straight_through(_OneOf(tuple(on_audio(trip, rate) for trip in trips))))
        description["codecs"] = [f"{codec}:{kbit_s}" for codec, kbit_s in _CODECS]
    elif name == "telephone":
        steps += [_telephone_band(rate), straight_through(on_audio(g711_round_trip, rate))]
        description |= {"band_hz": list(_BAND_HZ), "codecs": ["g711-ulaw"]}
    return Channel(tuple(steps), _OFFSET_S[1], description)


@dataclass(frozen=True)
class _OneOf:
    """Send each copy through a step drawn for it."""

    steps: tuple[Step, ...]

    def __call__(self, copies: Tensor, generator: Generator) -> Tensor:
        drawn = torch.randint(len(self.steps), (len(copies),), generator=generator).tolist()
        pairs = zip(drawn, copies.split(1), strict=True)
        return torch.cat([self.steps[index](copy, generator) for index, copy in pairs])


def _telephone_band(rate: int) -> Step:
    """A linear-phase filter with its delay taken out, 6 dB down at the band's edges."""
    if rate <= 2 * _BAND_HZ[1]:
        raise InputError(f"audio at {rate} Hz is narrower than the telephone's band already")
    delay = round(_BAND_FILTER_S * rate / 2)
    taps = firwin(2 * delay + 1, _BAND_HZ, pass_zero=False, window=("kaiser", 8), fs=rate)
    response = torch.from_numpy(taps).float()
    return lambda copies, _: convolve(copies, response)[:, delay:-delay]
