"""A release's commands, flags and the names that its docs show, as plain JSON values."""

import importlib
import inspect

import typer

import mishear

# What the docs of the release name, besides all of `mishear.__all__`.
NAMES = {
    "mishear.experiments": ("Plan", "read_run", "run_plan"),
    "mishear.models.damping": ("damp", "damp_as_asked"),
    "mishear.report": ("write_report",),
    "mishear.study": (
        "analyse_study",
        "back_up_study",
        "create_study",
        "serve_study",
        "withdraw_listener",
    ),
}
# The members that they show. Users call the constructors of those with "__init__", and are handed
# the others. The keys of a verdict, a plan and a recipe are held by the files that were stored.
MEMBERS = {
    "mishear.Audio": "samples rate resampled",
    "mishear.Channel": "extra_s",
    "mishear.CtcModel": "__init__",
    "mishear.Feedback": "delta gradient loss success_share share_done",
    "mishear.Goal": "name text loss reached",
    "mishear.Problem": "original start goal recipe seed masking penalty bounds model",
    "mishear.Reading": "__init__",
    "mishear.Recipe": "changed",
    "mishear.Recogniser": "name revision rate max_samples transcribe_passes encode_target "
    "transcribe search_views",
    "mishear.Result": "save",
    "mishear.SearchOptions": "precision steered closely",
    "mishear.SearchView": "batch_samples __call__ passes",
    "mishear.Transcriber": "rate transcribe",
}


def documented():
    return {"flags": flags(), "signatures": signatures()}


def flags():
    """For each command: its number of arguments, and whether each option takes a value."""
    from mishear.cli import app

    def walk(command, path):
        for name, inner in getattr(command, "commands", {}).items():
            yield from walk(inner, [*path, name])
        if not hasattr(command, "commands"):
            options = [p for p in command.params if p.param_type_name == "option"]
            yield (
                " ".join(path),
                {
                    "arguments": sum(p.param_type_name == "argument" for p in command.params),
                    "required": sorted(p.opts[0] for p in options if p.required),
                    "options": {name: not p.is_flag for p in options for name in p.opts},
                },
            )

    return dict(walk(typer.main.get_command(app), []))


def signatures():
    """The parameters of each documented function and method; none for anything else."""
    found = {}
    for module, names in {"mishear": mishear.__all__, **NAMES}.items():
        for name in names:
            thing = getattr(importlib.import_module(module), name)
            found[f"{module}.{name}"] = _parameters(thing)
            for key in MEMBERS.get(f"{module}.{name}", "").split():
                if hasattr(thing, key) or key in inspect.signature(thing).parameters:
                    found[f"{module}.{name}.{key}"] = _parameters(getattr(thing, key, None))
    return found


def _parameters(function):
    """Each one's name, kind, and whether it must be given."""
    if not inspect.isfunction(function):
        return []
    return [
        f"{p.name} {p.kind.name}" + (" needed" if _is_needed(p) else "")
        for p in inspect.signature(function).parameters.values()
    ]


def _is_needed(parameter):
    return parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR")
