"""What a run was made with: models, channels, seeds and versions."""

from collections import defaultdict
from importlib.metadata import version
from typing import Any

from mishear.experiments.store import Job, Run
from mishear.experiments.tables import Table
from mishear.files import strict_json
from mishear.report.page import Listing, Section

_HELPERS = ("guard", "witness")


class Provenance:
    """Collects every distinct value: a resumed run may have met several versions."""

    def __init__(self) -> None:
        self._models: set[str] = set()
        self._weights: set[str] = set()
        self._helpers: set[tuple[str, str]] = set()
        self._versions: set[tuple[str, str]] = set()
        self._channels: dict[str, Any] = {}
        self._recipes: dict[str, Any] = {}

    def add(self, job: Job) -> None:
        if job.result is None:
            return
        attack = f"{job.setting}, {job.variant}"
        self._recipes.setdefault(attack, job.result.get("recipe"))
        for verdict in (job.result, *job.verdicts.values()):
            revision = verdict.get("model_revision") or "not recorded"
            self._models.add(f"{verdict.get('model', job.model)}, revision {revision}")
            if verdict.get("weights_sha256"):
                self._weights.add(f"{verdict['model']}, SHA-256 {verdict['weights_sha256'][:16]}…")
            self._helpers.update((role, verdict[role]) for role in _HELPERS if verdict.get(role))
            self._versions.update(verdict.get("versions", {}).items())
        for condition, verdict in job.verdicts.items():
            if verdict.get("channel"):
                self._channels.setdefault(f"{condition}, {attack}", verdict["channel"])

    def section(self, run: Run) -> Section:
        facts = [
            *(["Model", model] for model in sorted(self._models)),
            *(["Weights", weights] for weights in sorted(self._weights)),
            *([role.capitalize(), name] for role, name in sorted(self._helpers)),
            ["Seed", f"{run.plan.get('seed', 0)}; each job's own is in results.csv"],
            [
                "Clips",
                ", ".join(
                    f"{count:,} {what.replace('_', ' ')}" for what, count in run.selection.items()
                ),
            ],
            ["Jobs ran with", ", ".join(map(" ".join, sorted(self._versions)))],
            ["Report written by", f"mishear {version('mishear')}"],
        ]
        known = [fact for fact in facts if fact[1]]
        settings = {"Plan": run.plan, "Recipes": self._recipes, "Channels": self._channels}
        return Section(
            "How it was made",
            [
                Table("provenance", "Models, seeds and versions", ["What", "Which"], known),
                *(Listing(name, _compact(value)) for name, value in settings.items() if value),
            ],
        )


def _compact(values: dict[str, Any]) -> str:
    """Each value once and on one line, after its names: printed, full JSON would fill a book."""
    names = defaultdict(list)
    for name, value in values.items():
        names[strict_json(value, indent=None)].append(name)
    return "\n".join(f"{'; '.join(own)}: {text}" for text, own in names.items())
