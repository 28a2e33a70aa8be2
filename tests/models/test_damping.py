import pytest
import tiny_families
import torch
import toy
import transformers
from torch import nn
from torch.nn import functional

import mishear
from mishear.models.base import SearchOptions
from mishear.models.damping import CLOSE_SHARES, Shares, damp
from mishear.models.traits import has_damped_gradient

SHARES = Shares(attention=0.25, other=0.5)


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def gradient(output, source):
    return torch.autograd.grad((output * randn(*output.shape)).sum(), source)[0]


def share_of(value, share):
    return value.detach().lerp(value, share)


A, B, C = randn(3, 6, 6) / 2


def attend(x, weigh=lambda x: x):
    return (weigh(x) @ A @ (weigh(x) @ B).mT).softmax(-1) @ (x @ C)


def fused(x):
    return functional.scaled_dot_product_attention(x @ A, x @ B, x @ C, scale=1.0)


def by_hand(x):
    return x + share_of(attend(x, torch.detach), 0.25)


def twice(block):
    return lambda x: block(block(x))


@pytest.mark.parametrize(
    ("network", "expected", "branches"),
    [
        (twice(lambda x: x + (x @ A).tanh()), twice(lambda x: x + share_of(x @ A, 0.5).tanh()), 2),
        (lambda x: (x @ A).add_(x), lambda x: x + share_of(x @ A, 0.5), 1),
        (lambda x: 2 * x.double() + x @ A, lambda x: 2 * x.double() + share_of(x @ A, 0.5), 1),
        (lambda x: x + attend(x), by_hand, 1),
        (lambda x: x + fused(x), by_hand, 1),
        (lambda x: x @ A + x @ B @ C, None, 0),
        (lambda x: x + 0.04 * x**3, None, 0),
        (lambda x: (x @ A).softmax(-1) + attend(x), None, 0),
    ],
    ids=["blocks", "in place", "scaled skip", "attention", "fused", "LoRA", "GELU", "no skip"],
)
def test_the_gradient_is_that_of_damping_by_hand(network, expected, branches):
    x = randn(1, 2, 5, 6).requires_grad_()
    output = network(x)
    assert damp(output, x, SHARES) == branches
    torch.testing.assert_close(gradient(output, x), gradient((expected or network)(x), x))


def test_what_comes_before_the_source_keeps_its_gradient():
    x = randn(5, 6).requires_grad_()
    echoed = x + x @ A
    output = echoed @ B
    assert damp(output, echoed) == 0
    torch.testing.assert_close(gradient(output, x), gradient((x + x @ A) @ B, x))


def test_a_module_is_damped_only_in_the_graph_that_was_given():
    layer, x = nn.TransformerEncoderLayer(6, 2, 8, dropout=0.0), randn(5, 1, 6).requires_grad_()
    exact = gradient(layer(x), x)
    output = layer(x)
    damp(output, x, Shares(attention=0.0, other=0.5))
    hidden = layer.norm1(x + layer.self_attn(x, x, x)[0].detach())
    expected = layer.norm2(hidden + share_of(layer.linear2(layer.linear1(hidden).relu()), 0.5))
    torch.testing.assert_close(gradient(output, x), gradient(expected, x))
    assert torch.equal(gradient(layer(x), x), exact)


@pytest.mark.parametrize(
    ("family", "branches"), [("parakeet-ctc", 2 * 4), ("wav2vec2-bert", 2 * 4 + 1)]
)
def test_every_branch_of_a_conformer_is_found(family, branches):
    network, extractor, _ = tiny_families.parts(family)
    features = extractor(randn(4000).numpy(), sampling_rate=16_000, return_tensors="pt")
    source = features.input_features.requires_grad_()
    # wav2vec2-BERT's adapter pools its attention's skip with weights, so that is no plain branch.
    assert damp(network(source).logits, source) == branches


def test_every_branch_of_wavlm_is_found():
    sizes = {"conv_dim": (8,) * 7, "num_conv_pos_embeddings": 16}
    network = transformers.WavLMModel(transformers.WavLMConfig(**tiny_families.CONFORMER, **sizes))
    audio = randn(1, 2000).requires_grad_()
    assert damp(network.eval()(audio).last_hidden_state, audio) == 1 + 2 * 2


@pytest.mark.parametrize("attention", [attend, fused])
def test_a_share_may_flow_through_the_attentions_weights(attention):
    x = randn(1, 5, 6).requires_grad_()
    output = x + attention(x)
    damp(output, x, Shares(attention=0.25, weights=0.5))
    expected = x + share_of(attend(x, lambda rows: share_of(rows, 0.5)), 0.25)
    torch.testing.assert_close(gradient(output, x), gradient(expected, x))


def test_a_users_function_is_damped_if_it_is_residual(toy_model, toy_clip):
    tones, mix = toy.Tones().eval(), randn(len(toy.VOCABULARY), len(toy.VOCABULARY)) / 5

    def residual(share):
        def logits(audio):
            heard = tones(audio)
            return heard + share_of(heard @ mix, share)

        return mishear.CtcModel(logits, toy.VOCABULARY)

    def slope(model, *options):
        clip = torch.from_numpy(toy_clip.samples).requires_grad_()
        view = model.search_views(SearchOptions("float32", *options))[0]
        return torch.autograd.grad(view([clip], [(5, 6)]).losses.sum(), clip)[0]

    assert has_damped_gradient(residual(1.0))
    found, expected = slope(residual(1.0), True), slope(residual(Shares().other), False)
    assert (found - expected).norm() < 1e-4 * expected.norm()
    found, expected = slope(residual(1.0), True, True), slope(residual(CLOSE_SHARES.other), False)
    assert (found - expected).norm() < 1e-4 * expected.norm()
    assert not has_damped_gradient(toy_model)
    assert torch.equal(slope(toy_model, True), slope(toy_model, False))
