import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mishear.attacks.bounds import Bounds


@given(st.integers(0, 99), st.floats(-5, 90), st.floats(-5, 90), st.floats(1e-5, 3))
def test_the_saved_example_keeps_every_bound(seed, snr_db, peak_snr_db, size):
    generator = torch.Generator().manual_seed(seed)
    original = torch.randint(-32768, 32768, (500,), generator=generator) / 32768
    delta = size * torch.randn(500, generator=generator)
    example = Bounds(original, snr_db, peak_snr_db).example(delta)
    levels, change = example * 32768, (example - original).double()
    assert torch.equal(levels, levels.round().clamp(-32768, 32767))
    speech = original.double() - original.double().mean()
    assert change.norm() <= speech.norm() * 10 ** (-snr_db / 20)
    assert change.abs().max() <= speech.abs().max() * 10 ** (-peak_snr_db / 20)


def test_a_dc_offset_loosens_no_bound():
    tone = 0.1 * torch.sin(torch.arange(1600) * torch.pi / 8)
    bounds = Bounds(tone + 0.3, 20, 20)
    assert (bounds.radius, bounds.epsilon) == pytest.approx((0.01 * 800**0.5, 0.01), rel=1e-4)
