"""What a reader must know of a run before reading its tables."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mishear.report.flatten import GIVEN, UNCHANGED, Row
from mishear.report.rows import judged, kept, one_a_job


def run_cautions(rows: Sequence[Row]) -> Iterator[str]:
    done = judged(rows)
    if not done:
        yield "No job has a verdict, so there is nothing to measure."
    if unchanged := one_a_job(row for row in rows if row["status"] == UNCHANGED):
        yield f"Jobs left out of every figure, as their clip says the target: {len(unchanged):,}."
    successes = one_a_job(row for row in done if row["success"])
    sentences = Counter(map(kept, successes))
    if sentences[False]:
        yield (
            f"{sentences[False]:,} of {len(successes):,} successful examples lost their sentence: "
            "a witness no longer reads the original from them, so they show no weakness."
        )
    if sentences[None]:
        yield (
            f"For {sentences[None]:,} of {len(successes):,} successful examples, no witness says "
            "whether the original sentence can still be read. A plan's `witness` names one."
        )
    relatives = {(row["witness"], row["witness_shares_family"]) for row in done}
    for witness, whose in sorted(pair for pair in relatives if pair[1]):
        yield f"The witness {witness} is of the family of the {whose}, and may err as that does."
    clips = {row["audio"]: row["reference"] for row in rows}
    if missing := sum(not reference for reference in clips.values()):
        yield (
            f"{missing:,} of {len(clips):,} clips have no reference, so it is not known whether "
            "the model reads them correctly before the attack."
        )
    if any(row["method"] == GIVEN for row in rows):
        yield "Given examples were made elsewhere and only judged here. Their cost is not known."
