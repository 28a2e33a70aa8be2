"""Needs torchaudio, so .ci/speechbrain runs it."""

import pytest
import torch
import transformers

from mishear.models.loading.extractors import WITHOUT_TORCHAUDIO
from mishear.models.sample_speech import sample_speech


@pytest.mark.parametrize("name", WITHOUT_TORCHAUDIO)
@pytest.mark.parametrize("samples", [1600, 7999, 8160, 12_000])
def test_granites_extractors_are_transformers_own(name, samples):
    pytest.importorskip("torchaudio")
    clip = sample_speech(16_000)[4000 : 4000 + samples]
    ours, stock = WITHOUT_TORCHAUDIO[name]()(clip), getattr(transformers, name)()(clip)
    assert ours.keys() == stock.keys()
    for key, expected in stock.items():
        torch.testing.assert_close(ours[key], expected, atol=2e-3, rtol=0, check_dtype=False)
