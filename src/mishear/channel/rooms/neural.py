"""A small network that predicts a room's reverberation, band by band, over an exact direct path."""

import json
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Generator, Tensor
from torch.nn.functional import linear, silu

from mishear.channel.acoustics import DIRECT_S
from mishear.channel.filters import BANDS_HZ, band_weights, frame_times_s, shaped_noise
from mishear.channel.rooms.generated import GeneratedRooms
from mishear.channel.rooms.geometry import SOUND_M_PER_S, Geometry, RoomRange
from mishear.channel.rooms.physical import band_decay, decay, diffuse_power, image_sources, pulses
from mishear.errors import InputError
from mishear.inputs.notices import named_errors
from mishear.storage.files import check_format, file_sha256

FORMAT = 1
SHIPPED_WEIGHTS = Path(__file__).with_name("neural.safetensors")
TRAINED_KEYS = ("length_m", "width_m", "height_m", "distance_m", "t60_s")
SPANS = 32
"""The envelope has this many spans, short at first, from the direct sound to one T60 later."""
_REFLECTIONS = 8
_WIDTHS = (5 + 2 * _REFLECTIONS, 128, 128, 128, 1 + SPANS * (1 + len(BANDS_HZ)))
_SHAPES = {
    f"{layer}.{name}": shape
    for layer in range(len(_WIDTHS) - 1)
    for name, shape in (
        ("weight", (_WIDTHS[layer + 1], _WIDTHS[layer])),
        ("bias", (_WIDTHS[layer + 1],)),
    )
}


class RoomNetwork:
    """A perceptron. Its outputs are log ratios of power to what Sabine's diffuse field has."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights

    @classmethod
    def untrained(cls, generator: Generator) -> "RoomNetwork":
        return cls(
            {
                key: torch.randn(shape, generator=generator) * (0.1 if len(shape) == 2 else 0)
                for key, shape in _SHAPES.items()
            }
        )

    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The direct sound's level [count], and the envelope [count, spans, bands]."""
        values = inputs
        for layer in range(len(_WIDTHS) - 1):
            values = silu(values) if layer else values
            values = linear(values, self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"])
        spans = values[:, 1:].view(len(inputs), SPANS, -1)
        return values[:, 0], spans[..., :1] + spans[..., 1:]

    def __call__(
        self, geometry: Geometry, band_t60_s: Tensor, samples: int, rate: int, generator: Generator
    ) -> Tensor:
        direct, envelope = self.predict(features(geometry))
        # The bands' sum changes at the sample; their shares of it, only from frame to frame.
        total = envelope.exp() @ band_shares(rate)
        balance = (envelope.exp() / total[..., None]).sqrt()
        frame_s, time_s = frame_times_s(samples, rate), torch.arange(samples) / rate
        gains = balance.take_along_dim(_spans_at(geometry, frame_s)[..., None], dim=1)
        gains *= band_decay(geometry, band_t60_s, frame_s)
        levels = (total * diffuse_power(geometry, rate)[:, None]).sqrt()
        tail = shaped_noise(gains, samples, rate, generator) * decay(geometry, time_s)
        tail *= levels.gather(1, _spans_at(geometry, time_s)) * (time_s > _start_s(geometry))
        return tail + pulses(
            geometry.distance_m[:, None], (direct[:, None] / 2).exp(), samples, rate
        )

    def to_bytes(self, trained_on: RoomRange) -> bytes:
        header = {"format": FORMAT, "ranges": trained_on.model_dump(include=set(TRAINED_KEYS))}
        weights = {key: value.detach() for key, value in self.weights.items()}
        return safetensors.torch.save(weights, {"mishear": json.dumps(header)})


def features(geometry: Geometry) -> Tensor:
    """Size, positions and T60, in a form that does not change when the room is mirrored."""
    distance_m = geometry.distance_m[:, None]
    paths_m = image_sources(geometry)[0].topk(_REFLECTIONS + 1, largest=False).values[:, 1:]
    lateness = (paths_m - distance_m) / (SOUND_M_PER_S * DIRECT_S)
    sides_m = geometry.size_m.sort().values
    scales = [sides_m / 4, distance_m / 1.5, geometry.t60_s[:, None] / 0.4, paths_m / 4]
    return torch.cat([2 * torch.cat(scales, 1).log(), torch.tanh(4 * (lateness - 1))], 1)


def band_shares(rate: int) -> Tensor:
    """How white noise divides among the bands."""
    return band_weights(2048, rate).mean(1)


def span_edges_s(geometry: Geometry) -> Tensor:
    return _start_s(geometry) + geometry.t60_s[:, None] * torch.linspace(0, 1, SPANS + 1).square()


def _start_s(geometry: Geometry) -> Tensor:
    return geometry.distance_m[:, None] / SOUND_M_PER_S + DIRECT_S


def _spans_at(geometry: Geometry, time_s: Tensor) -> Tensor:
    elapsed = ((time_s - _start_s(geometry)) / geometry.t60_s[:, None]).clamp_(min=0)
    return (elapsed.sqrt_() * SPANS).clamp_(max=SPANS - 1).long()


def neural_rooms(path: Path, rate: int, ranges: RoomRange) -> GeneratedRooms:
    """The rooms of a network from `mishear rooms train`, within the ranges it was trained on."""
    network, trained_on = _load(path)
    for key in TRAINED_KEYS:
        (low, high), (least, most) = getattr(ranges, key), getattr(trained_on, key)
        if low < least or high > most:
            raise InputError(
                f"the room network knows {key} from {least:g} to {most:g}, not {low:g} to "
                f"{high:g}: narrow the range, or train another with mishear rooms train"
            )
    identity = {"name": "neural", "sha256": file_sha256(path)}
    return GeneratedRooms(rate, ranges, network, identity)


def _load(path: Path) -> tuple[RoomNetwork, RoomRange]:
    faults = OSError, ValueError, safetensors.SafetensorError
    with (
        named_errors(f"cannot read {path} as a room network", *faults),
        safetensors.safe_open(path, "pt") as file,
    ):
        header = json.loads((file.metadata() or {}).get("mishear", "{}"))
    check_format(header.get("format") if isinstance(header, dict) else None, FORMAT, path)
    weights = {key: value.float() for key, value in safetensors.torch.load_file(path).items()}
    shapes = {key: value.shape for key, value in weights.items() if value.isfinite().all()}
    if shapes != _SHAPES:
        raise InputError(f"{path} does not hold the weights of a room network")
    return RoomNetwork(weights), RoomRange.parse(header.get("ranges", {}), path)
