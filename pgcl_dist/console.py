"""Messages and progress bars. All go to standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

T = TypeVar("T")

# Markup is off because messages quote users' text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 row` or `1,200 rows`. Give the `plural` of a noun that does not just add an s."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def line(text: str) -> Text:
    """Never wrapped, since paths get copied; and without the control characters that users' text may hold."""
    return Text("".join(c if c.isprintable() else " " for c in text), overflow="ignore", no_wrap=True)


@contextmanager
def progress(
    description: str, total: int, done: int = 0, show: bool = True
) -> Iterator[Callable[[int], None]]:
    """A bar that vanishes when finished; yields the function that advances it."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    hidden = not (show and (console.is_terminal or console.is_jupyter))
    with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
