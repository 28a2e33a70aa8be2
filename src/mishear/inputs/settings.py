"""Frozen settings, and reading them from the TOML files that users write."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mishear.errors import InputError
from mishear.inputs.notices import named_errors


class Settings(BaseModel):
    """A frozen value in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: object) -> Self:
        """Validate `values`, and name `source` and the key if they are wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(str(part) for part in fault["loc"])
            cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
            parts = (str(source), key, cause.removeprefix("Value error, "))
            raise InputError(": ".join(filter(None, parts))) from error

    def changed(self, changes: Mapping[str, Any], source: object = "settings") -> Self:
        """A validated copy with `changes`; a nested table keeps the keys it does not name."""
        return self.parse(_merged(dict(self), changes), source)


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping | BaseModel)
        merged[key] = _merged(dict(base[key]), value) if nested else value
    return merged


def read_toml(path: Path) -> dict[str, Any]:
    with named_errors(f"cannot read {path} as UTF-8 TOML", OSError, ValueError):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
