from types import SimpleNamespace

import pytest
import torch
from small_models import save_wav2vec2

from mishear import load_model
from mishear.models import companions, traits
from mishear.models.base import SearchOptions
from mishear.models.sample_speech import sample_speech

PUBLISHED = companions.DEFAULTS


@pytest.mark.parametrize(
    ("family", "language", "guards", "witnesses"),
    [
        ("whisper", "en", ["wav2vec2"], ["wav2vec2", "parakeet"]),
        ("whisper", "de", [], ["parakeet"]),
        ("wav2vec2", "eng", ["whisper"], ["whisper", "parakeet"]),
        ("parakeet", None, ["whisper", "wav2vec2"], ["whisper", "wav2vec2"]),
        (None, None, [], []),
    ],
)
def test_companions_are_of_other_families_and_know_the_language(
    family, language, guards, witnesses, monkeypatch
):
    monkeypatch.setattr(companions, "DEFAULTS", PUBLISHED)
    model = SimpleNamespace(family=family, language=language)
    for role, expected in (("guard", guards), ("witness", witnesses)):
        assert [each.family for each in companions.companions_for(model, role)] == expected


def test_any_model_keeps_its_language_and_a_gradient_however_it_was_loaded(tmp_path):
    folder = save_wav2vec2(tmp_path)
    with torch.inference_mode():
        model = load_model(folder, language="German", device="cpu")
    assert (traits.language(model), traits.device(model)) == ("de", "cpu")
    clip = sample_speech(16_000)[:8000].requires_grad_()
    reading = model.search_views(SearchOptions())[0]([clip], [model.encode_target("a", len(clip))])
    assert torch.autograd.grad(reading.losses, clip)[0].any()
