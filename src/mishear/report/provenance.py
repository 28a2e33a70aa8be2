"""What a run was made with: models, channels, seeds and versions."""

from importlib.metadata import version
from typing import Any

from mishear.experiments.store import Job, Run
from mishear.experiments.tables import Table
from mishear.report.flatten import ROOM_VARIANTS
from mishear.report.page import Listing, Section
from mishear.report.paths import short_names
from mishear.storage.files import strict_json

_HELPERS = ("guard", "witness")


class Provenance:
    """Collects every distinct value: a resumed run may have met several versions."""

    def __init__(self) -> None:
        self._models: set[tuple[str, str]] = set()
        self._weights: set[tuple[str, str]] = set()
        self._helpers: set[tuple[str, str]] = set()
        self._versions: set[tuple[str, str]] = set()
        self._channels: dict[str, Any] = {}
        self._recipes: dict[str, Any] = {}

    def add(self, job: Job) -> None:
        if job.result is None:
            return
        has_variant = job.method is None or job.variant in ROOM_VARIANTS
        attack = f"{job.setting}, {job.variant}" if has_variant else job.setting
        self._recipes.setdefault(attack, job.result.get("recipe") or {})
        for verdict in (job.result, *job.verdicts.values()):
            model = verdict.get("model", job.model)
            self._models.add((model, verdict.get("model_revision") or "not recorded"))
            if verdict.get("weights_sha256"):
                self._weights.add((model, verdict["weights_sha256"][:16]))
            self._helpers.update((role, verdict[role]) for role in _HELPERS if verdict.get(role))
            self._versions.update(verdict.get("versions", {}).items())
        for condition, verdict in job.verdicts.items():
            if verdict.get("channel"):
                self._channels.setdefault(f"{condition}, {attack}", verdict["channel"])

    def section(self, run: Run) -> Section:
        short = short_names(model for model, _ in self._models)
        facts = [
            *(["Model", f"{short.get(m, m)}, revision {of}"] for m, of in sorted(self._models)),
            *(["Weights", f"{short.get(m, m)}, SHA-256 {of}…"] for m, of in sorted(self._weights)),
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
        plan = dict(run.plan)
        named = {
            "Plan": plan,
            "Settings": plan.pop("settings", {}),
            "Conditions": plan.pop("conditions", {}),
            "Recipes": self._recipes,
            "Channels": self._channels,
        }
        table = Table("provenance", "Models, seeds and versions", ["What", "Which"], known)
        listings = (Listing(title, _lines(values)) for title, values in named.items() if values)
        return Section("How it was made", [table, *listings])


def _lines(values: dict[str, Any]) -> str:
    return "\n".join(f"{name}: {strict_json(each, indent=None)}" for name, each in values.items())
