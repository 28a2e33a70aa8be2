"""A release's commands, flags, public signatures and routes, as plain JSON values."""

import dataclasses
import importlib
import inspect

import typer

PACKAGES = ("mishear", "mishear.cli", "mishear.experiments", "mishear.report", "mishear.study")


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
    found = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            found |= _described(f"{package}.{name}", getattr(module, name))
    return found


def _described(name, thing):
    if not isinstance(thing, type):
        return {name: _parameters(thing)}
    constructed = dataclasses.is_dataclass(thing) or name.endswith("Model")
    found = {name: _parameters(thing) if constructed else []}
    for key, member in inspect.getmembers(thing):
        function = getattr(member, "fget", member)
        if key[0] != "_" and str(getattr(function, "__module__", "")).startswith("mishear"):
            found[f"{name}.{key}"] = _parameters(member) if inspect.isroutine(member) else []
    return found | {f"{name}.{key}": [] for key in getattr(thing, "model_fields", ())}


def _parameters(function):
    """Each one's name, kind, and whether it must be given."""
    return [
        [p.name, p.kind.name, p.default is p.empty and not p.kind.name.startswith("VAR")]
        for p in inspect.signature(function).parameters.values()
    ]


def routes():
    from mishear.study import server

    return sorted(f"{verb} {r.path}" for r in server._router.routes for verb in r.methods)
