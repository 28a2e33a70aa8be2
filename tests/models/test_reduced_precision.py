import pytest
import torch
import toy
import transformers

from mishear.models.base import SearchOptions, view_dtype
from mishear.models.families.ctc.wav2vec2_tuned import CLOSE, EXACT, STEERING, TunedWav2Vec2
from mishear.models.networks.matrices import has_byte_products
from mishear.models.networks.search_copy import search_copy

CPU = torch.device("cpu")
in_bytes = pytest.mark.skipif(not has_byte_products(CPU), reason="no 8-bit products here")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def error(found, wanted, dim=None):
    return ((found.float() - wanted).norm(dim=dim) / wanted.norm(dim=dim)).max()


def both_ways(function, hidden, loudness=1.0):
    hidden = hidden.clone().requires_grad_()
    values = function(hidden)
    slope = torch.randn(values.shape, generator=torch.Generator().manual_seed(1)) * loudness
    return values, torch.autograd.grad(values, hidden, slope.to(values.dtype))[0]


def test_a_linear_layer_in_float32_is_torchs_own_and_copies_no_weight():
    layer, hidden = torch.nn.Linear(48, 80), torch.randn(2, 21, 48)
    copied = search_copy(layer, torch.float32)
    for _ in range(2):
        torch.testing.assert_close(both_ways(copied, hidden), both_ways(layer, hidden))
        layer.weight.data.mul_(2)


def test_a_linear_layers_output_may_be_changed_in_place():
    layer, hidden = torch.nn.Linear(48, 80), torch.randn(2, 21, 48)
    network = torch.nn.Sequential(layer, torch.nn.ReLU(inplace=True))
    copied = search_copy(network, torch.float32)
    torch.testing.assert_close(both_ways(copied, hidden), both_ways(network, hidden))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.register_forward_hook(lambda _, __, output: -output),
        lambda layer: layer.register_forward_pre_hook(lambda _, given: -given[0]),
        lambda layer: setattr(layer, "forward", torch.sin),
    ],
)
def test_a_linear_layer_keeps_what_its_owner_added(change, dtype):
    layer, hidden = torch.nn.Linear(48, 80), torch.randn(2, 21, 48)
    change(layer)
    copied = search_copy(layer, dtype)
    torch.testing.assert_close(both_ways(copied, hidden), both_ways(layer, hidden))


@in_bytes
def test_a_linear_layer_keeps_the_gradient_of_faint_frames_beside_loud_ones():
    layer, hidden = torch.nn.Linear(48, 80), torch.randn(2, 21, 48)
    loudness = torch.logspace(-12, 8, 21)[:, None]
    values, gradient = both_ways(search_copy(layer, torch.int8), hidden, loudness)
    wanted_values, wanted_gradient = both_ways(layer, hidden, loudness)
    assert error(values, wanted_values) < 0.02
    assert error(gradient, wanted_gradient, dim=-1) < 0.02


@in_bytes
@pytest.mark.parametrize("slope", [0.0, float("nan")])
def test_a_gradient_that_is_zero_or_no_number_stays_so(slope):
    layer = search_copy(torch.nn.Linear(16, 16), torch.int8)
    _, gradient = both_ways(layer, torch.randn(1, 3, 16), slope)
    torch.testing.assert_close(gradient, torch.full_like(gradient, slope), equal_nan=True)


@pytest.mark.parametrize("form", [{}, {"feat_extract_norm": "layer", "do_stable_layer_norm": True}])
def test_a_steered_search_in_bfloat16_follows_float32_despite_huge_attention_scores(form):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "conv_dim": (16,) * 7}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_conv_pos_embedding_groups": 2}
    config = transformers.Wav2Vec2Config(**sizes, **counts, **form, initializer_range=0.2)
    network = transformers.Wav2Vec2ForCTC(config).eval().requires_grad_(False)
    network.base_model.encoder.layers[1].attention.k_proj.bias.normal_(0, 1000)
    clip = torch.randn(9600) + torch.from_numpy(toy.speak(seconds=0.6).samples)

    def searched(dtype, damping):
        tuned = TunedWav2Vec2(network, True, dtype)
        return both_ways(lambda samples: tuned([samples, samples[:8000]], damping)[1], clip)

    logits, gradient = searched(torch.bfloat16, STEERING)
    wanted_logits, wanted_gradient = searched(torch.float32, STEERING)
    assert error(logits, wanted_logits) < 0.05 < error(searched(torch.bfloat16, EXACT)[0], logits)
    assert torch.cosine_similarity(gradient, wanted_gradient, dim=0) > 0.99


@pytest.mark.parametrize("damping", [EXACT, STEERING])
def test_positions_with_one_channel_in_each_group_are_computed_in_bfloat16(damping):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "conv_dim": (16,) * 7}
    config = transformers.Wav2Vec2Config(**sizes, num_hidden_layers=1, num_attention_heads=2)
    network, clip = transformers.Wav2Vec2ForCTC(config).eval(), torch.randn(16_000)
    (logits,) = TunedWav2Vec2(network, False, torch.bfloat16)([clip], damping)
    assert error(logits, network(clip[None]).logits[0]) < 0.05


@in_bytes
class TestWithoutBfloat16:
    def test_only_a_steered_search_that_leaves_the_precision_open_takes_8_bits(self, monkeypatch):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        assert view_dtype(SearchOptions("auto", steered=True), CPU) == torch.int8
        assert view_dtype(SearchOptions("auto", steered=False), CPU) == torch.float32
        assert view_dtype(SearchOptions("float32", steered=True), CPU) == torch.float32

    def test_any_network_keeps_its_values_and_nearly_its_gradient(self):
        nn = torch.nn
        network = nn.Sequential(nn.Linear(48, 80), nn.GELU(), nn.Linear(80, 48))
        hidden = torch.randn(2, 21, 48)
        values, gradient = both_ways(search_copy(network, torch.int8), hidden)
        wanted_values, wanted_gradient = both_ways(network, hidden)
        assert error(values, wanted_values) < 1e-5
        assert error(gradient, wanted_gradient) < 0.03

    @pytest.mark.parametrize("damping", [STEERING, CLOSE])
    def test_wav2vec2_keeps_its_logits_and_nearly_its_gradient(self, damping):
        sizes = {"hidden_size": 32, "intermediate_size": 48, "conv_dim": (16,) * 7}
        config = transformers.Wav2Vec2Config(**sizes, num_hidden_layers=2, num_attention_heads=2)
        network, clip = transformers.Wav2Vec2ForCTC(config).eval(), torch.randn(9000)

        def searched(dtype):
            tuned = TunedWav2Vec2(network, False, dtype)
            return both_ways(lambda samples: tuned([samples], damping)[0], clip)

        logits, gradient = searched(torch.int8)
        assert error(logits, network(clip[None]).logits[0]) < 1e-4
        assert torch.cosine_similarity(gradient, searched(torch.float32)[1], dim=0) > 0.99
