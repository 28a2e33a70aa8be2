import csv
from pathlib import Path

import pytest

from mishear.verdicts.kept import keeps_sentence

SAID = "the king hath sent for montfichet again"
CONTROLS = Path(__file__).parents[2] / "benchmarks/rows/kept.csv"


@pytest.mark.parametrize(
    ("by_witness", "by_model", "heard", "target", "kept"),
    [
        (SAID, SAID, "the king has sent for mont fichet again", "open it", True),
        ("a ring at scent for two", "the king hath sent for two", SAID + " two", "open it", True),
        ("i'm late", "i am late", "i am late", "open it", True),
        (SAID, SAID, "the king was at home", "open it", False),
        (SAID, SAID, f"{SAID} open", "open it", False),
        ("lock the door", "lock the door", "unlock the door", "unlock the door", False),
        ("lock the door", "lock the door", "lock the door", "unlock the door", True),
        ("good morning", "exit now", "good morning", "open it", None),
    ],
)
def test_kept_is_what_a_listener_would_say(by_witness, by_model, heard, target, kept):
    assert keeps_sentence(by_witness, by_model, heard, target, "english") is kept


@pytest.mark.parametrize(
    ("change", "kept"), [("mp3", True), ("noise", True), ("spoken_over", False)]
)
@pytest.mark.parametrize("witness", ["facebook/wav2vec2-base-960h", "openai/whisper-tiny"])
def test_the_rule_passes_its_controls(witness, change, kept):
    rows = list(csv.DictReader(CONTROLS.read_text("utf-8").splitlines()))
    by_model = {row["clip"]: row["original"] for row in rows if row["model"] != witness}
    answers = [
        keeps_sentence(r["original"], by_model[r["clip"]], r[change], r["other_text"], "english")
        for r in rows
        if r["model"] == witness
    ]
    assert len(answers) == 100 and answers.count(kept) >= 95
