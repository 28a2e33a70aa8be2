"""What was stored is reused only if all that could change it is the same, by content."""

import shutil
from functools import partial

import pytest
import torch
import toy

import mishear
from mishear.attacks import resolve
from mishear.attacks.spec import Spec
from mishear.storage.digests import content_digest

MODELS = {"model": "weights"}


def compiled(source):
    scope = {"__name__": "mine"}
    exec(source, scope)
    return scope["part"]


SOURCE = """
import torch
GAIN = 0.5
TAPS = torch.ones(3)
def helper(x):
    return x * GAIN
def unrelated():
    return 1
def part(x, shift=1):
    return helper(x).roll(shift) * TAPS[0]
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("0.5", "0.6", True),
        ("x * GAIN", "x / GAIN", True),
        ("shift=1", "shift=2", True),
        ("ones", "zeros", True),
        ("return 1", "return 2", False),
        ("def part", "# A comment.\n\ndef part", False),
    ],
)
def test_a_part_is_its_code_and_all_that_it_reaches(old, new, counts):
    before, after = compiled(SOURCE), compiled(SOURCE.replace(old, new))
    assert (content_digest(before) != content_digest(after)) == counts


def test_closures_arguments_and_attributes_count():
    class Gain:
        def __init__(self, gain):
            self.gain = gain

    for make in (lambda g: lambda x: g * x, lambda g: partial(torch.mul, other=g), Gain):
        assert content_digest(make(1)) == content_digest(make(1)) != content_digest(make(2))


def identity_of(spec, models=MODELS, samples="clip"):
    return resolve.spec_identity(resolve.settle(spec), models, samples)


def test_every_key_of_a_spec_moves_its_identity(toy_clip):
    base = Spec(target="go", channel="delay")
    changes = {
        **{"target": "no", "variant": "baseline", "seed": 1, "method": "qin", "recipe": "paper"},
        **{"goal": "breaking", "overrides": {"momentum": 0.5}, "steps": 9, "max_passes": 9},
        **{"min_snr_db": 9, "min_peak_snr_db": 9, "penalty": "mask_excess", "rooms": "neural"},
        **{"channel": "codec", "defences": ["mp3"], "init": toy_clip, "guard_gives_way": True},
        **{"trials": 2, "detector": "entropy"},
    }
    alarms = {"false_alarms": 0.2, "detector_threshold": 0.5}
    # These count through the models and the samples.
    others = {"guard", "witness", "deployed", "span_s"}
    assert changes.keys() | alarms.keys() | others == Spec.model_fields.keys()
    models = {"model": "a", "guard": "b", "witness": "c"}
    specs = [base, *(base.changed({key: value}) for key, value in changes.items())]
    specs += [base.changed({"detector": "entropy", key: value}) for key, value in alarms.items()]
    found = [identity_of(spec, models) for spec in specs]
    found += [identity_of(base, models | {role: "other"}) for role in models]
    found += [identity_of(base, models, "another clip")]
    assert len(set(found)) == len(found)


def test_a_spelling_or_a_path_does_not(tmp_path, toy_clip):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "room.wav").write_bytes(toy_clip.wav_bytes())
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    one = Spec(target="Go!", rooms=tmp_path / "a", defences="MP3", steps=9)
    two = Spec(target="go", rooms=tmp_path / "b", defences=["mp3:32"], overrides={"steps": 9})
    assert identity_of(one) == identity_of(two)
    (tmp_path / "b" / "room.wav").write_bytes(toy.speak("a").wav_bytes())
    assert identity_of(one) != identity_of(two)


def steps_taken(model, checkpoint, stop_after=99, **keys):
    seen = []
    watching = {"progress": seen.append, "should_stop": lambda: len(seen) >= stop_after}
    mishear.attack(model, toy.speak(), "go", steps=6, checkpoint=checkpoint, **watching, **keys)
    return [step.step for step in seen]


@pytest.mark.parametrize(("gain", "trials", "first_step"), [(0.5, 1, 4), (0.5, 2, 4), (0.6, 1, 1)])
def test_another_lambda_is_another_attack(toy_model, tmp_path, gain, trials, first_step):
    def channel(gain):
        return lambda copies, _: gain * copies

    steps_taken(toy_model, tmp_path / "c", 3, channel=channel(0.5), trials=1)
    steps = steps_taken(toy_model, tmp_path / "c", channel=channel(gain), trials=trials)
    assert steps[0] == first_step


def test_other_weights_under_the_same_name_are_another_attack(tmp_path):
    network = toy.Tones()
    model = mishear.CtcModel(network, toy.VOCABULARY)
    steps_taken(model, tmp_path / "c", 3)
    with torch.no_grad():
        network.bank.mul_(1.1)
    assert steps_taken(model, tmp_path / "c")[0] == 1


@pytest.mark.parametrize("method", ["pgd", "genetic", "kenansville", "qin"])
def test_every_built_in_method_resumes_to_the_same_file(toy_model, toy_clip, tmp_path, method):
    keys = {"method": method, "steps": 12, "min_snr_db": 15, "goal": "untargeted"}
    run, seen = partial(mishear.attack, toy_model, toy_clip, **keys), []
    saved = {"checkpoint": tmp_path / "c", "progress": seen.append}
    assert run(**saved, should_stop=lambda: len(seen) >= 8).interrupted
    resumed, unbroken = run(**saved), run()
    assert [step.step for step in seen] == list(range(1, 13))
    assert (resumed.output_sha256, resumed.passes) == (unbroken.output_sha256, unbroken.passes)
