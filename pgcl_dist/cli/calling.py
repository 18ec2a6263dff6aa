"""Calls the function of `pgcl import`, whose shell options are still declared by hand."""

from typing import Any

import pgcl_dist
from pgcl_dist.cli.app import report


def call(function: str, options: dict[str, Any]) -> None:
    """`options` are a command's `locals()`. They are named as the keywords of its function in `pgcl_dist`."""
    options = dict(options)
    as_json = options.pop("as_json")
    report(lambda: getattr(pgcl_dist, function)(**options), as_json)
