"""Writes the table of settings from the config's fields. `make docs` runs it in the repository's root."""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from pgcl_dist.config.defaults import TASK_DEFAULTS
from pgcl_dist.config.loading import fields, flatten
from pgcl_dist.config.settings import Config

PAGE = Path("docs/generated/settings.md")
HEADING = """<!-- Written by `make docs` from the config's fields. -->

# Settings

A task's own default follows the general one. [Configuration](../configuration.md) says how to set a key."""


def _shown(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def settings_page() -> str:
    defaults = Config().model_dump(mode="json")
    by_task = {kind: flatten(settings) for kind, settings in TASK_DEFAULTS.items()}
    lines = [HEADING]
    for section, settings in groupby(fields(), lambda item: item[0].rpartition(".")[0]):
        lines += ["", f"## {section or 'Top level'}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in settings:
            default = _shown((defaults[section] if section else defaults)[key.rpartition(".")[2]])
            default += "".join(
                f"; {kind}: {_shown(keys[key])}" for kind, keys in by_task.items() if key in keys
            )
            meaning = " ".join((field.description or "").split())
            if get_origin(field.annotation) is Literal:
                meaning += f" One of {', '.join(map(_shown, get_args(field.annotation)))}."
            lines.append(
                "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{key}`", default, meaning)) + " |"
            )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(settings_page(), encoding="utf-8")
