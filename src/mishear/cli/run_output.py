"""What `mishear run` prints: its summary, and the estimate of a dry run."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mishear.cli.output import say
from mishear.cli.watch import progress_bar  # noqa: F401  For cli/harden.py.

if TYPE_CHECKING:
    from mishear.experiments.running.estimate import RunCost
    from mishear.experiments.store import Run

_REASONS_SHOWN = 5


def summarise(finished: "Run", report: Path) -> dict[str, Any]:
    """A job counts as done only if each of its conditions is."""
    statuses = dict.fromkeys(("done", "skipped", "failed", "pending"), 0)
    reasons: Counter[str] = Counter()
    verdicts = []
    for job in finished.jobs():
        faults = sorted(job.unjudged.values(), key=lambda fault: fault[0] != "failed")
        status, reason = faults[0] if faults else ("done", job.reason)
        statuses[status] += 1
        verdicts.append(bool(job.verdicts))
        if reason:
            reasons[reason] += 1
    return {
        "jobs": len(finished.entries),
        **statuses,
        "reasons": dict(reasons.most_common()),
        "warning": None if any(verdicts) else _nothing_measured(statuses),
        "selection": finished.selection,
        "results": str(report.with_name("results.csv")),
        "report": str(report),
    }


def print_summary(summary: dict[str, Any]) -> None:
    from mishear.experiments.selection import describe_counts

    counts = {key: summary[key] for key in ("done", "skipped", "failed")}
    say(f"Clips: {describe_counts(summary['selection'])}", f"Jobs: {describe_counts(counts)}")
    reasons = list(summary["reasons"].items())
    for reason, count in reasons[:_REASONS_SHOWN]:
        say(f"  {count} × {reason}")
    if len(reasons) > _REASONS_SHOWN:
        say(f"  and {len(reasons) - _REASONS_SHOWN} more reasons, in the results")
    say(f"Results: {summary['results']}", f"Report: {summary['report']}")


def cost_lines(cost: "RunCost") -> Iterator[str]:
    from mishear.experiments.selection import describe_counts

    yield f"Clips: {describe_counts(cost.selection)}"
    yield f"{cost.jobs} jobs: {cost.done} done, {cost.to_run} to run"
    if cost.to_skip:
        skipped = f"Jobs that will be skipped: {cost.to_skip:,}"
        yield f"Unusable clips: {cost.unusable_clips:,}. {skipped}"
    workers = "1 worker" if cost.workers == 1 else f"{cost.workers} workers"
    hours = f"{cost.hours:,.{1 if cost.hours >= 1 else 3}f} hours"
    if math.isnan(cost.hours):
        hours = "the model refused the clips that were to be timed"
    yield f"About {cost.passes:,.0f} passes on {workers}: {hours}"
    costly = {name: count for name, count in cost.passes_by_setting.items() if count}
    if len(costly) > 1:
        yield from (f"  {name}: {count:,}" for name, count in costly.items())


def _nothing_measured(statuses: dict[str, int]) -> str:
    fate = "failed or was skipped" if statuses["failed"] else "was skipped"
    return f"Nothing was measured: every job {fate}, so the tables are empty."
