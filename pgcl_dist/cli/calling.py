"""From a command's options to the call of its function, with no option dropped on the way."""

from copy import copy
from typing import Any

from typer.core import TyperCommand

import pgcl_dist
from pgcl_dist.cli.app import report
from pgcl_dist.errors import PGCLError


class StrictCommand(TyperCommand):
    """Refuses two values for an option that takes one, of which the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        collecting = copy(self)
        collecting.params = [copy(parameter) for parameter in self.params]
        for parameter in collecting.params:
            parameter.multiple = True
        given = collecting.make_parser(ctx).parse_args(list(args))[0]
        for option in self.params:
            is_single = option.param_type_name == "option" and not option.multiple
            if is_single and len(values := dict.fromkeys(given.get(str(option.name), ()))) > 1:
                listed = " and ".join(map(repr, values))
                raise PGCLError(f"{option.opts[0]} takes one value, and was given {listed}. Keep one.")
        return super().parse_args(ctx, args)


def call(function: str, options: dict[str, Any]) -> None:
    """`options` are a command's `locals()`. They are named as the keywords of its function in `pgcl_dist`."""
    options = dict(options)
    as_json, sources = options.pop("as_json"), options.pop("settings", None) or ()
    arguments = [options.pop("encoder"), *sources] if "encoder" in options else sources
    report(lambda: getattr(pgcl_dist, function)(*arguments, **options), as_json)
