import pytest
import toy

from mishear.errors import InputError
from mishear.experiments.plan import Selection
from mishear.experiments.selection import select_clips
from mishear.inputs.clip import Clip


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Clip n lasts 0.2 + n / 100 seconds."""
    folder = tmp_path_factory.mktemp("corpus")
    for n in range(30):
        (folder / f"{n}.wav").write_bytes(toy.speak("", 0.2 + n / 100).wav_bytes())
    return [Clip(str(n), folder / f"{n}.wav", "Yes!") for n in range(30)]


def odd_ones_misread(clips):
    return [["yes", "no" if int(clip.name) % 2 else "yes"] for clip in clips]


def choose(clips, /, seed=0, **keys):
    chosen, counts = select_clips(clips, Selection(**keys), seed, odd_ones_misread)
    assert sum(counts.values()) == 2 * counts["listed"] == 2 * len(clips)
    return {clip.name for clip in chosen}, counts


def test_only_correct_clips_in_the_range_are_chosen(corpus):
    names, counts = choose(corpus, correct=True, min_s=0.295, max_s=0.395)
    assert names == {"10", "12", "14", "16", "18"}
    assert counts == {"listed": 30, "chosen": 5, "misread": 5, "too_long": 10, "too_short": 10}


def test_the_draw_follows_the_seed_and_not_the_order(corpus):
    five, _ = choose(corpus, clips=5, correct=True)
    assert len(five) == 5
    assert five == choose(corpus[::-1], clips=5, correct=True)[0]
    assert five < choose(corpus, clips=8, correct=True)[0]
    assert five != choose(corpus, seed=1, clips=5, correct=True)[0]


def test_no_more_clips_are_transcribed_than_needed(corpus):
    asked = []
    all_correct = lambda clips: asked.extend(clips) or [["yes"]] * len(clips)  # noqa: E731
    select_clips(corpus, Selection(clips=4, correct=True), 0, all_correct)
    assert len(asked) == 4


def test_an_unreadable_clip_is_kept_beside_the_number_asked_for(corpus, tmp_path):
    broken = [Clip(f"gone{n}", tmp_path / f"gone{n}.wav") for n in range(20)]
    names, counts = choose([*corpus[:3], *broken], clips=3)
    assert counts["chosen"] == 3
    assert len(names) - 3 == counts["unreadable"] > 0


def test_too_few_clips_are_refused_with_the_counts(corpus):
    with pytest.raises(InputError, match=r"asks for 20.*15 chosen, 15 misread"):
        choose(corpus, clips=20, correct=True)
    with pytest.raises(InputError, match="has no text"):
        choose([Clip("0", corpus[0].path)], correct=True)


def test_the_english_normaliser_lets_a_written_reference_match(corpus):
    clips = [Clip("0", corpus[0].path, "Mr. Smith paid $25.")]
    spelled = lambda _: [["mister smith paid twenty five dollars"]]  # noqa: E731
    assert select_clips(clips, Selection(correct=True), 0, spelled, "english")[0] == clips
    with pytest.raises(InputError, match="1 misread"):
        select_clips(clips, Selection(correct=True), 0, spelled)


def test_excluded_clips_are_counted_and_never_drawn(corpus):
    first, _ = choose(corpus, clips=5)
    second, counts = choose(corpus, clips=5, exclude=sorted(first))
    assert (first & second, first | second) == (set(), choose(corpus, clips=10)[0])
    assert counts["excluded"] == 5
