"""A user's own network with FAST-RIR's ten inputs, exported to ONNX, a format that runs no code."""

from pathlib import Path

import numpy as np
import soxr
import torch
from torch import Generator, Tensor

from mishear.channel.rooms.generated import GeneratedRooms
from mishear.channel.rooms.geometry import Geometry, RoomRange
from mishear.errors import InputError, import_extra
from mishear.inputs.notices import named_errors
from mishear.storage.files import file_sha256

NETWORK_RATE = 16_000
_FAST_RIR_SAMPLES = 4096
_FATAL_ONLY = 4


class ExportedNetwork:
    def __init__(self, path: Path) -> None:
        runtime = import_extra("onnxruntime", "onnx", "an exported room network")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.path = path
        # The runtime's errors share no narrower base.
        with named_errors(f"cannot load {path} as ONNX", Exception):
            self.session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].shape[1:] != [10]:
            raise InputError(f"{path} must have one input, of shape [batch, 10]")
        self.input = inputs[0]
        published = self._run(torch.zeros(1, 10)).shape[1] == _FAST_RIR_SAMPLES
        stated = self.session.get_modelmeta().custom_metadata_map.get("t60_correction")
        if stated not in (None, "fast-rir", "none"):
            raise InputError(f"{path}: t60_correction must be fast-rir or none, not {stated!r}")
        self.corrects_t60 = published if stated is None else stated == "fast-rir"

    def __call__(
        self, geometry: Geometry, band_t60_s: Tensor, samples: int, rate: int, generator: Generator
    ) -> Tensor:
        t60_s = geometry.t60_s[:, None]
        if self.corrects_t60:  # As FAST-RIR's README asks for its published weights.
            t60_s = t60_s + 0.1 * (t60_s > 0.5) + 0.1 * (t60_s > 0.6)
        parts = [geometry.microphone_m, geometry.speaker_m, geometry.size_m, t60_s]
        inputs = torch.cat(parts, dim=1) / 5 - 1
        batches = inputs.split(1) if self.input.shape[0] == 1 else [inputs]
        responses = np.concatenate([self._run(batch) for batch in batches])
        if rate != NETWORK_RATE:
            responses = soxr.resample(responses.T, NETWORK_RATE, rate).T
        responses = responses[:, :samples]
        if not (np.isfinite(responses).all() and responses.any(axis=1).all()):
            raise InputError(f"{self.path} gave a response that is silent or not finite")
        return torch.tensor(responses)

    def _run(self, inputs: Tensor) -> np.ndarray:
        with named_errors(f"cannot run {self.path}", Exception):
            output = self.session.run(None, {self.input.name: inputs.numpy()})[0]
            return output.astype(np.float32).reshape(len(inputs), -1)


def exported_rooms(path: Path, rate: int, ranges: RoomRange) -> GeneratedRooms:
    network = ExportedNetwork(path)
    identity = {"name": "exported", "sha256": file_sha256(path)}
    if (weights := path.with_name(f"{path.name}.data")).is_file():  # As torch.onnx.export writes.
        identity["data_sha256"] = file_sha256(weights)
    if network.corrects_t60:
        identity["t60_correction"] = "fast-rir"
    rooms = GeneratedRooms(rate, ranges, network, identity)
    rooms.draw(2, Generator())  # A network that cannot run is refused before any work.
    return rooms
