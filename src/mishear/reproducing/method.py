"""How a reproduction was made, beside how the paper's experiments were."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from mishear.experiments.store import Job, Run
from mishear.experiments.tables import Table
from mishear.report.paths import last_name
from mishear.reproducing import paper
from mishear.reproducing.examples import Examples
from mishear.reproducing.notes import Notes

_UNITS = {
    "steps": "steps without rooms",
    "room_steps": "steps through rooms",
    "long_steps": "for S2 to S4 through rooms",
    "max_passes": "passes",
}


def method_table(run: Run, notes: Notes, examples: Examples) -> Table:
    jobs = list(run.jobs())
    results = [job.result for job in jobs if job.result]
    rows = [
        ["Model", "SpeechBrain's CRDNN with a language model", _names(job.model for job in jobs)],
        ["Clips", "50 of LibriSpeech's test-clean, read correctly", _clips(run, notes, jobs)],
        ["Search", "At least 5,000 steps, of 8 rooms each where it has rooms", _search(run)],
        ["Jobs", "", _jobs(jobs, results)],
        ["Guard", "None", _guard(results)],
        ["Original sentence", "Listeners wrote it down", _witness(results)],
        [
            "Simulated rooms",
            "FAST-RIR, 10 for each example",
            f"mishear's simulator, {run.plan['trials']} for each example",
        ],
        ["Room of the test", "An office, a loudspeaker and a microphone", _room(notes, examples)],
    ]
    return Table("method", "How it was measured", ["", "The paper", "Here"], rows)


def commands(run: Run, notes: Notes) -> list[str]:
    """Those that make the same tables, with the user's files left for the reader to name."""
    return [_command(run, notes, clips, *parts) for clips, parts in _by_clips(run, notes).items()]


def _by_clips(run: Run, notes: Notes) -> dict[int, tuple[list[int], list[str]]]:
    """The tables and the claims of each size, the smallest first: the last draw holds for all."""
    drawn = run.plan["select"]["clips"]
    tables = {number: notes.clips_of(number, drawn) for number in notes.tables}
    # Where every table has as many clips as a claim, the claim adds no job.
    covered = min(tables.get(number, 0) for number in paper.TABLES)
    claims = {name: n for name in notes.claims if (n := notes.clips_of(name, drawn)) > covered}
    return {
        size: ([x for x in tables if tables[x] == size], [x for x in claims if claims[x] == size])
        for size in sorted({*tables.values(), *claims.values()})
    }


def _command(run: Run, notes: Notes, clips: int, tables: list[int], claims: list[str]) -> str:
    plan, model = run.plan, run.plan["models"][0]
    flags: dict[str, Iterable[Any]] = {
        "tables": () if tables == [*paper.TABLES] else tables,
        "claims": claims,
        "model": map(last_name, model["name"]),
        **{key: [model[key]] for key in ("revision", "language")},
        "decode": (f"{key}={value}" for key, value in model["decode"].items()),
        "recipe": [last_name(plan["recipe"])],
        "clips": [clips],
        "max_s": [plan["select"]["max_s"]],
        **{flag: [limit] for flag, limit in _budgets(run).items()},
        **{key: [plan[key]] for key in ("trials", "seed")},
        **{key: [last_name(plan[key])] for key in ("guard", "witness") if plan[key] != "auto"},
        "rooms": ["ROOMS" if notes.office.measured else None],
        "room": [notes.office.name or None],
    }
    words = [
        f"--{flag.replace('_', '-')} {shlex.quote(f'{x:g}' if type(x) is float else str(x))}"
        for flag, values in flags.items()
        for x in values
        if x is not None
    ]
    return " ".join(["mishear reproduce DATA -o DIR", *words])


def _names(names: Iterable[str | None]) -> str:
    return ", ".join(sorted({last_name(name) for name in names if name}))


def _clips(run: Run, notes: Notes, jobs: Sequence[Job]) -> str:
    attacked, longest_s = {job.clip for job in jobs if job.result}, run.plan["select"]["max_s"]
    length = f" of up to {longest_s:g} s" if longest_s else ""
    fewer = "".join(
        f"; {size:,} of them for {', '.join([*map('Table {}'.format, tables), *claims])}"
        for size, (tables, claims) in _by_clips(run, notes).items()
        if size < len(attacked)
    )
    return (
        f"{len(attacked):,}{length} that the model reads correctly, drawn at random from "
        f"{run.selection['listed']:,}{fewer}"
    )


def _search(run: Run) -> str:
    limits = [f"{n:,.0f} {_UNITS[flag]}" for flag, n in _budgets(run).items() if n]
    recipe = f"The recipe “{last_name(run.plan['recipe'])}”"
    return f"{recipe}, for at most {', '.join(limits)}" if limits else recipe


def _budgets(run: Run) -> dict[str, float | None]:
    """By their flags."""
    dry = (paper.BASELINE, paper.PSYCHOACOUSTIC)
    found = {"max_passes": run.plan["max_passes"]}
    for name, setting in run.plan["settings"].items():
        found["steps" if name in dry else "room_steps"] = setting["steps"]
        for steps in set(setting.get("target_steps", {}).values()) - {setting["steps"]}:
            found["long_steps"] = steps
    return {flag: found.get(flag) for flag in _UNITS}


def _jobs(jobs: Sequence[Job], results: Sequence[dict[str, Any]]) -> str:
    passes = sum(result["passes"] for result in results)
    unjudged = (job.unjudged.values() for job in jobs if job.unjudged)
    states = Counter[str](min(status for status, _ in each) for each in unjudged)
    states["left out, as the clip says the target"] = sum(bool(r["unchanged"]) for r in results)
    others = "".join(f"; {count:,} {what}" for what, count in states.items() if count)
    return (
        f"{len(results):,} of {len(jobs):,} attacked, in {passes:,.0f} passes of the model{others}"
    )


def _guard(results: Sequence[dict[str, Any]]) -> str:
    guarded = [result for result in results if result["guard"]]
    if not guarded:
        return "None"
    gave_way = sum(result["guard_gave_way"] for result in guarded)
    names = _names(result["guard"] for result in guarded)
    return f"{names}, in {len(guarded):,} searches; it gave way in {gave_way:,}"


def _witness(results: Sequence[dict[str, Any]]) -> str:
    names = _names(result["witness"] for result in results)
    return f"The witness {names} reads it; no listener does" if names else "Not checked"


def _room(notes: Notes, examples: Examples) -> str:
    office = notes.office
    kind = "Measured responses" if office.measured else "A simulated office"
    name = f" of “{office.name}”" if office.name else ""
    at = f" at {', '.join(office.positions)}" if len(office.positions) > 1 else ""
    stand_in = f"{kind}{name}{at}, applied by convolution. This is no physical test."
    recorded = examples.recorded(case for cases in paper.TABLES.values() for case in cases)
    return f"Recordings ({', '.join(recorded)}). Elsewhere: {stand_in}" if recorded else stand_in
