import dataclasses

import pytest
import torch
import toy

from mishear import CtcModel, InputError, attack, check, load_model
from mishear.models.base import SearchOptions
from mishear.models.check import check_model


def variant_of_toy(**options):
    return CtcModel(toy.Tones(), options.pop("vocabulary", toy.VOCABULARY), **options)


def swapping(a, b):
    swap = {a: b, b: a}
    return variant_of_toy(vocabulary=[swap.get(each, each) for each in toy.VOCABULARY], name="odd")


@pytest.fixture
def clip(toy_clip):
    return torch.from_numpy(toy_clip.samples)


def test_the_transcript_shows_a_disagreement(toy_model, clip):
    assert load_model([toy_model, swapping("x", "z")]).transcribe(clip) == "the cat"
    assert load_model([toy_model, swapping("c", "b")]).transcribe(clip) == "the cat | the bat"


def test_losses_and_costs_add_up(toy_model, clip):
    members = [toy_model, swapping("g", "z")]
    together = load_model(members)
    alone, (view,) = 0, together.search_views(SearchOptions("float32"))
    for member in members:
        alone += member.search_views(SearchOptions("float32"))[0](
            [clip], [member.encode_target("go", 16_000)]
        ).losses
    assert view([clip], [together.encode_target("go", 16_000)]).losses == pytest.approx(alone)
    assert view.passes(16_000) == 2
    assert together.transcribe_passes == pytest.approx(2 / 3)


def test_one_example_fools_every_member(toy_model, toy_clip):
    def quieter_highs(audio):
        return tones(audio + 0.3 * audio.roll(1, -1))

    tones = toy.Tones().eval()
    members = [toy_model, CtcModel(quieter_highs, toy.VOCABULARY)]
    steps = []
    result = attack(
        load_model(members),
        toy_clip,
        "go on",
        max_passes=1000,
        progress=steps.append,
        should_stop=lambda: bool(steps) and steps[-1].found,
    )
    assert result.model == "toy + custom"
    assert [check(each, result.audio, "go on").success for each in members] == [True, True]


def test_each_member_avoids_its_own_reading(toy_model, clip):
    together = load_model([toy_model, swapping("c", "b")])
    target = together.encode_target(together.transcribe(clip), len(clip)).each
    assert target[0] == target[1] == toy_model.encode_target("the cat", len(clip))


def test_members_move_through_their_views_together(toy_model):
    @dataclasses.dataclass
    class Costing:
        cost: float

        def passes(self, samples):
            return self.cost

    layered = variant_of_toy()
    layered.search_views = lambda options: [Costing(0.25), Costing(0.5)]
    views = load_model([toy_model, layered]).search_views(SearchOptions())
    assert [view.passes(1) for view in views] == [1.25, 1.5]


def test_the_strictest_limit_holds_and_rates_must_agree(toy_model):
    assert load_model([toy_model, variant_of_toy(max_samples=500)]).max_samples == 500
    with pytest.raises(InputError, match="toy takes 16000 Hz, custom takes 8000 Hz"):
        load_model([toy_model, variant_of_toy(rate=8000)])


def test_passes_the_adapter_check(toy_model, toy_clip):
    findings = check_model(load_model([toy_model, swapping("c", "b")]), toy_clip)
    assert [each for each in findings if not each.passed] == []
