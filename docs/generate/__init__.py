"""Writes the reference pages that come from the source. `make docs` runs it."""

from pathlib import Path

from docs.generate import commands, constants, python, settings

FOLDER = Path(__file__).parents[1] / "reference"
PAGES = {
    "commands.md": commands.page,
    "settings.md": settings.page,
    "python.md": python.page,
    "constants.md": constants.page,
}
NOTICE = "<!-- Written by `make docs` from the source. Edit the source, not this page. -->"


def text_of(name: str) -> str:
    return "\n\n".join([NOTICE, *filter(None, PAGES[name]())]) + "\n"
