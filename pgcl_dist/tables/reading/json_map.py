"""JSON files that map a node's id to its feature ids."""

import json
from pathlib import Path
from typing import Any

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.text_files import open_text

MAX_CHARACTERS = 500_000_000  # JSON is read whole


class Entries(list[tuple[Any, Any]]):
    """A JSON object as its pairs, so that a repeated key is seen."""


def read_json_map(path: Path, encoding: str) -> Entries:
    with open_text(path, encoding) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise PGCLError(f"{path} is over {MAX_CHARACTERS:,} characters, the limit.")
    try:
        content = json.loads(text, object_pairs_hook=Entries) if text.strip() else Entries()
    except json.JSONDecodeError as error:
        near = shown(text[max(0, error.pos - 20) : error.pos + 20])
        raise PGCLError(f"{path}, row {error.lineno}: not JSON near {near}: {error.msg}.") from error
    if not isinstance(content, Entries):
        raise PGCLError(f'{path} must map each node id to a list of feature ids, as in {{"a": [3, 17]}}.')
    return content
