"""The page of settings, from the fields of `Config`."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from docs.generate.shared import table
from pgcl_dist.config import Config, fields, flatten
from pgcl_dist.config.defaults import TASK_DEFAULTS

INTRODUCTION = """# Settings

This page lists every setting. [Configuration](configuration.md) says how to change one.

Some defaults depend on the kind of task. The general default comes first, and the exceptions follow."""


def page() -> Iterator[str]:
    yield INTRODUCTION
    defaults = Config().model_dump(mode="json")
    for section, settings in groupby(fields(), lambda item: item[0].rpartition(".")[0]):
        own = defaults[section] if section else defaults
        yield f"## {section or 'Top level'}"
        yield table(
            ["Key", "Default", "Meaning"],
            (_row(key, field, own[key.rpartition(".")[2]]) for key, field in settings),
        )


def _row(key: str, field: FieldInfo, default: Any) -> list[str]:
    by_task = {kind: flatten(settings) for kind, settings in TASK_DEFAULTS.items()}
    exceptions = [f"{kind}: {_shown(keys[key])}" for kind, keys in by_task.items() if key in keys]
    meaning = field.description or ""
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(map(_shown, get_args(field.annotation)))}."
    return [f"`{key}`", "; ".join([_shown(default), *exceptions]), meaning]


def _shown(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
