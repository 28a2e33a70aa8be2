from operator import attrgetter

import pytest
import torch
import toy
from transformers.utils.import_utils import enable_tf32

import mishear
from mishear.models import traits
from mishear.models.base import SearchOptions, batch_samples_for

PRODUCTS = ["cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"]
READERS = {
    name: attrgetter(name)
    for name in [
        *(f"{each}.fp32_precision" for each in (*PRODUCTS, "cudnn")),
        *(f"cudnn.{each}" for each in ("enabled", "deterministic", "benchmark", "allow_tf32")),
        "cuda.matmul.allow_tf32",
        "fp32_precision",
    ]
} | {"matmul": lambda _: torch.get_float32_matmul_precision()}
USERS = {
    "nothing": lambda: None,
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
    "trainer on": lambda: enable_tf32(True),
    "trainer off": lambda: enable_tf32(False),
    "both": lambda: (torch.set_float32_matmul_precision("high"), enable_tf32(True)),
    "one part": lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
}


def settings():
    found = {}
    for name, read in READERS.items():
        try:
            found[name] = read(torch.backends)
        except RuntimeError:
            found[name] = "refused"
    return found


@pytest.fixture(params=USERS.values(), ids=USERS)
def users_settings(request, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    request.param()
    yield settings()
    torch.set_float32_matmul_precision("highest")
    for part in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
        part.fp32_precision = "none"
    torch.backends.cudnn.allow_tf32 = True


def test_a_verdict_is_in_float32_and_leaves_the_settings_as_they_were(users_settings, toy_clip):
    network, seen = toy.Tones(), []
    network.register_forward_hook(lambda *_: seen.append(settings()))
    model, clip = mishear.CtcModel(network, toy.VOCABULARY), torch.from_numpy(toy_clip.samples)
    assert model.transcribe(clip) == toy.SENTENCE
    assert {seen[0][f"{each}.fp32_precision"] for each in PRODUCTS} <= {"ieee", "none"}
    assert seen[0]["matmul"] == "highest"
    assert all(users_settings[k] == "refused" for k, v in seen[0].items() if v == "refused")
    model.search_views(SearchOptions())[0]([clip], [(2,)])
    assert all(each["cudnn.deterministic"] for each in seen)
    assert settings() == users_settings


def test_a_model_says_where_it_runs(toy_model):
    elsewhere = mishear.CtcModel(toy.Tones(), toy.VOCABULARY, device="cuda:1")
    assert traits.device(toy_model) == traits.device(mishear.load_model([toy_model] * 2)) == "cpu"
    assert traits.device(mishear.load_model([toy_model, elsewhere])) == "cpu + cuda:1"
    assert traits.device(object()) is None


def test_a_gpus_batch_takes_half_of_what_others_leave_free(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (6_000_000, 80_000_000))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 5_000_000)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 3_000_000)
    assert batch_samples_for(torch.device("cuda"), 1000) == 4000
    assert batch_samples_for(torch.device("cpu")) == 0
