"""Writes the table of settings from the config's fields: `python -m pgcl_dist.config.reference PAGE`."""

import json
import sys
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from pgcl_dist.config.defaults import TASK_DEFAULTS
from pgcl_dist.config.loading import fields, flatten
from pgcl_dist.config.tree import Config

MARKER = "<!-- `make docs` writes all below from the config's fields. -->"


def _shown(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def with_reference(page: str) -> str:
    """The page, with all after its marker brought up to date."""
    defaults = Config().model_dump(mode="json")
    by_task = {kind: flatten(settings) for kind, settings in TASK_DEFAULTS.items()}
    lines = [page.partition(MARKER)[0] + MARKER]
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
    path = Path(sys.argv[1])
    path.write_text(with_reference(path.read_text(encoding="utf-8")), encoding="utf-8")
