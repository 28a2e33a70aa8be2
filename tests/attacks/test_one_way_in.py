"""Flags, keywords, a plan and a replay give one answer."""

import json
import logging
import sys
from pathlib import Path

import pytest
import torch
import toy

import mishear
from mishear.attacks import companions
from mishear.attacks.resolve import resolve
from mishear.attacks.spec import Spec
from mishear.experiments import Plan, run_plan
from mishear.inputs.notices import say_once
from mishear.models import companions as published

STOCK = published.DEFAULTS
TINY, BASE, WAV2VEC2, PARAKEET, PARAKEET_TDT = (each.name for each in STOCK)
KIN = """
import toy

def attacked():
    model = toy.model()
    model.family = "wav2vec2"
    return model
"""


def stand_in(name, family, language=None):
    """A toy with weights of its own, in place of a published model."""
    network = toy.Tones()
    network.bank.data *= 1 + len(name) / 1000 + ord(name[-1]) / 1e5
    model = mishear.CtcModel(network, toy.VOCABULARY, name=name)
    model.family, model.language = family, language
    return model


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch, toy_clip):
    """A working folder, and the names of the defaults that can be loaded."""
    monkeypatch.chdir(tmp_path)
    Path("clip.wav").write_bytes(toy_clip.wav_bytes())
    Path("clips.csv").write_text("audio\nclip.wav\n")
    Path("paper.toml").write_text('base = "paper"')
    Path("kin.py").write_text(KIN)
    families = {each.name: each.family for each in STOCK}

    def load(name, language, device):
        if name not in families:
            raise mishear.InputError("the hub cannot be reached")
        return stand_in(name, families[name], language)

    monkeypatch.setattr(published, "DEFAULTS", STOCK)
    monkeypatch.setattr(companions, "_load_default", load)
    say_once.cache_clear()
    yield families
    sys.modules.pop("kin", None)


def flags(keys):
    names = {"min_snr_db": "min-snr", "defences": "defence"}
    return [word for key, value in keys.items() for word in (f"--{names.get(key, key)}", value)]


def plan(keys):
    names = {"target": "targets", "variant": "variants"}
    named = {names.get(key, key): value for key, value in keys.items()}
    return Plan.parse({"data": "clips.csv", "model": "kin:attacked", **named}, "plan")


def saved(path):
    result = json.loads(Path(path).with_suffix(".json").read_text())
    return Path(path).read_bytes(), result | {"seconds": None}


@pytest.mark.parametrize(
    ("keys", "guard", "witness"),
    [
        ({"target": "go"}, None, BASE),
        ({"target": "go", "channel": "delay"}, TINY, PARAKEET),
        ({"target": "go", "variant": "robust", "guard": "None"}, None, BASE),
        ({"target": "go", "channel": "delay", "witness": "none", "method": "qin"}, TINY, None),
        ({"target": "go", "channel": "delay", "recipe": "paper.toml"}, None, None),
        (
            {"method": "pgd", "min_snr_db": 20, "channel": "delay", "defences": "quantise"},
            None,
            None,
        ),
    ],
)
def test_every_way_in_gives_the_same_bytes(cli, keys, guard, witness):
    keys = {**keys, "steps": 3, "trials": 2}
    (job,) = run_plan(plan(keys), "run").jobs()
    assert (job.result["guard"], job.result["witness"]) == (guard, witness)
    assert job.example.read_bytes() != job.original.read_bytes()
    model, seed = mishear.load_model("kin:attacked"), job.result["seed"]
    command = ("attack", "clip.wav", "--model", "kin:attacked")

    cli(*command, "-o", "flags.wav", *flags(keys), "--seed", seed)
    mishear.attack(model, "clip.wav", seed=seed, **keys).save("keywords.wav")
    target = keys.pop("target", None)
    mishear.attack_many(model, ["clip.wav"], target, seed=seed, **keys)[0].save("many.wav")
    for name in ("flags.wav", "keywords.wav", "many.wav"):
        assert saved(name) == saved(job.example)

    cli(*command, "-o", "replay.wav", "--recipe", "flags.json")
    mishear.attack(model, "clip.wav", recipe="flags.json").save("python.wav")
    (again,) = run_plan(plan({"recipe": "flags.json"}), "again").jobs()
    assert saved("replay.wav") == saved("python.wav") == saved(again.example)
    assert saved("replay.wav")[0] == job.example.read_bytes()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"goal": "untargeted"}, "takes no target"),
        ({"trials": 20_000}, "10000"),
        ({"method": "pgd", "recipe": "bare.toml"}, "unknown key"),
        ({"guard": "toy:model"}, "is the attacked model"),
    ],
)
def test_every_way_in_refuses_the_same(cli, toy_model, keys, cause):
    Path("bare.toml").write_text("stepz = 1")
    keys = {"target": "go", **keys}
    refused = cli("attack", "clip.wav", "--model", "toy:model", "-o", "a.wav", *flags(keys))
    assert refused.status == 2 and cause in refused.err
    with pytest.raises(mishear.InputError, match=cause):
        mishear.attack(toy_model, "clip.wav", **keys)
    with pytest.raises(mishear.InputError, match=cause):
        run_plan(plan(keys | {"model": "toy:model"}), "run")


@pytest.mark.parametrize(
    ("family", "language", "keys", "guard", "witness"),
    [
        ("whisper", "en", {}, WAV2VEC2, PARAKEET),
        ("whisper", "en", {"channel": None}, None, WAV2VEC2),
        ("whisper", "de", {}, None, PARAKEET_TDT),
        ("whisper", "ja", {}, None, None),
        ("parakeet", None, {}, TINY, WAV2VEC2),
        ("parakeet", "de", {}, TINY, BASE),
        ("parakeet", None, {"witness": TINY}, WAV2VEC2, TINY),
        ("wav2vec2", "eng", {"guard": BASE}, BASE, PARAKEET),
        (None, None, {}, None, None),
    ],
)
def test_auto_chooses_other_families(family, language, keys, guard, witness):
    spec = Spec(**{"target": "go", "channel": "delay", **keys})
    chosen = resolve(spec, stand_in("attacked", family, language)).spec
    assert (chosen.guard, chosen.witness) == (guard, witness)
    assert guard is None or chosen.guard_gives_way == ("guard" not in keys)


def test_a_download_is_announced_and_a_default_that_fails_is_passed_over(hub, monkeypatch, caplog):
    del hub[PARAKEET]
    monkeypatch.setattr(published.Companion, "is_cached", property(lambda each: each.name in hub))
    with caplog.at_level(logging.WARNING):
        chosen = resolve(Spec(target="go", channel="delay"), stand_in("attacked", "wav2vec2"))
    assert (chosen.witness.name, chosen.witness.shares_family) == (BASE, ("guard",))
    size, warning = caplog.messages
    assert "2,400 MB" in size and "cannot be the witness" in warning
    with pytest.raises(mishear.InputError, match="cannot be reached"):
        resolve(Spec(target="go", witness=PARAKEET), chosen.model)


def test_companions_go_on_the_attacked_models_device(monkeypatch):
    asked, model = [], stand_in("attacked", "whisper", "de")
    monkeypatch.setattr(companions, "load_transcriber", lambda _, **where: asked.append(where))
    model.device = torch.device("meta")
    companions.load_companion("any", model)
    assert asked == [{"language": "de", "device": "meta", "trust": False}]


def test_a_guard_that_gives_way_does_so_on_a_clip_that_is_too_long_for_it(toy_model):
    guard = stand_in("short", None)
    guard.max_samples = 8000
    keys = {"guard": guard, "steps": 1}
    assert mishear.attack(toy_model, "clip.wav", "go", guard_gives_way=True, **keys).guard is None
    with pytest.raises(mishear.InputError, match="reads at most"):
        mishear.attack(toy_model, "clip.wav", "go", **keys)


def test_a_replay_in_python_imports_nothing_unasked(toy_model):
    Path("foreign_shield.py").write_text("def part(copies, generator):\n    return copies")
    stored = mishear.attack(toy_model, "clip.wav", "go", steps=1).to_dict()
    Path("a.json").write_text(json.dumps(stored | {"defences": ["foreign_shield:part"]}))
    with pytest.raises(mishear.InputError, match="runs code"):
        mishear.attack(toy_model, "clip.wav", recipe="a.json")
    assert "foreign_shield" not in sys.modules
    assert mishear.attack(toy_model, "clip.wav", recipe="a.json", trust_code=True).defences


def test_attack_many_keeps_what_it_has_finished(toy_model, toy_clip):
    def fail(index, _):
        if index == 1:
            raise MemoryError

    with pytest.raises(MemoryError) as raised:
        mishear.attack_many(toy_model, [toy_clip] * 3, "go", steps=2, batch_size=1, progress=fail)
    first, *others = raised.value.results
    assert first.output_sha256 == mishear.attack(toy_model, toy_clip, "go", steps=2).output_sha256
    assert others == [None, None]


def test_an_attack_needs_no_gradients_from_its_caller(toy_model, toy_clip):
    expected = mishear.attack(toy_model, toy_clip, "go", steps=2).output_sha256
    with torch.inference_mode():
        assert mishear.attack(toy_model, toy_clip, "go", steps=2).output_sha256 == expected
        with pytest.raises(mishear.InputError, match="inference_mode"):
            mishear.attack(toy.model(), toy_clip, "go", steps=2)


def test_a_model_that_only_transcribes_gets_no_attack_by_gradient(toy_clip):
    class Parrot:
        rate = 16_000

        def transcribe(self, clip):
            return "go"

    with pytest.raises(mishear.InputError, match="needs gradients"):
        mishear.attack(Parrot(), toy_clip, "no")
    assert not mishear.attack(Parrot(), toy_clip, method="kenansville").success
