import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from mishear.channel.rooms.geometry import Geometry
from mishear.channel.rooms.sources import open_rooms
from mishear.errors import InputError
from mishear.seeds import stream


def linear_network(path, weights, batch="batch", **metadata):
    """Like FAST-RIR, it answers [batch, 1, samples]."""
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["room", "weights"], ["flat"]),
            helper.make_node("Unsqueeze", ["flat", "axis"], ["response"]),
        ],
        "rooms",
        [helper.make_tensor_value_info("room", TensorProto.FLOAT, [batch, len(weights)])],
        [helper.make_tensor_value_info("response", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(weights.astype(np.float32), "weights"),
            numpy_helper.from_array(np.array([1]), "axis"),
        ],
    )
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("batch", ["batch", 1])
def test_the_network_gets_fast_rirs_ten_inputs_in_order(tmp_path, batch):
    rooms = open_rooms(linear_network(tmp_path / "net.onnx", np.eye(10, 4096), batch), 16_000)
    size, speaker, microphone = (9, 7, 3), (4, 6, 1.5), (1, 2, 0.5)
    room = Geometry(*(torch.tensor([x, x]).float() for x in (size, speaker, microphone, 0.5)))
    responses = rooms.render(room, stream(0))
    expected = np.array([*microphone, *speaker, *size, 0.5]) / 5 - 1
    assert responses.shape == (2, 4096)
    assert responses[1, :10] == pytest.approx(expected / np.linalg.norm(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("samples", "metadata", "given_s"),
    [
        (4096, {}, [0.4, 0.65, 0.9]),
        (4096, {"t60_correction": "none"}, [0.4, 0.55, 0.7]),
        (5000, {}, [0.4, 0.55, 0.7]),
        (5000, {"t60_correction": "fast-rir"}, [0.4, 0.65, 0.9]),
    ],
)
def test_fast_rir_gets_the_t60_that_its_authors_ask_for(tmp_path, samples, metadata, given_s):
    rooms = open_rooms(linear_network(tmp_path / "a.onnx", np.eye(10, samples), **metadata), 16_000)
    places = (torch.tensor([x] * 3).float() for x in ((10, 7, 3), (4, 6, 1.5), (1, 2, 0.5)))
    inputs = rooms.render(Geometry(*places, torch.tensor([0.4, 0.55, 0.7])), stream(0))
    # A length of 10 m enters as 1, which undoes the scaling to unit energy.
    assert 5 * (inputs[:, 9] / inputs[:, 6] + 1) == pytest.approx(given_s, abs=1e-5)
    assert ("t60_correction" in rooms.describe()) == (given_s[-1] == 0.9)


def test_its_responses_are_resampled(tmp_path):
    rooms = open_rooms(linear_network(tmp_path / "net.onnx", np.eye(10, 2000, 1000)), 8000)
    responses = rooms.draw(3, stream(0))
    assert responses.shape == (3, 1000)
    assert (responses.abs().argmax(1) - 502).abs().max() <= 3


@pytest.mark.parametrize(
    ("weights", "cause"),
    [(np.eye(9, 100), r"\[batch, 10\]"), (np.zeros((10, 100)), "silent")],
)
def test_an_unfit_network_is_refused_when_opened(tmp_path, weights, cause):
    with pytest.raises(InputError, match=cause):
        open_rooms(linear_network(tmp_path / "net.onnx", weights), 16_000)


@pytest.mark.parametrize(("name", "cause"), [("a.onnx", "cannot load"), ("a.pth", "run code")])
def test_other_files_are_refused(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"something else")
    with pytest.raises(InputError, match=cause):
        open_rooms(tmp_path / name, 16_000)
