"""How a command and its options are declared, once for Python, the shell, the help and the reference page.

A command is a function in `pgcl_dist.commands`. Its signature is the declaration:

    @command()
    def count(store: Annotated[str, Argument("A folder.")], top: Annotated[int, Option("How many.")] = 5):
        '''Count things.'''

That gives `pgcl count STORE --top 5`. Options that lower code needs as one value are the fields of a
dataclass, annotated in the same way, and the function takes them as
`**options: Annotated[Any, FieldsOf(TheDataclass)]`.

`pgcl --help` imports every declaration, so a module that holds one imports NumPy, pydantic and torch only
inside its functions.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

Function = TypeVar("Function", bound=Callable[..., Any])
NO_DEFAULT = inspect.Parameter.empty


@dataclass(frozen=True)
class Option:
    """Marks a parameter, or a field of a dataclass, as a shell option."""

    help: str
    metavar: str | None = None
    """What stands for the value in the help."""
    shell: Any = None
    """The type that the shell parses, if Python takes several. With a list, the option may be repeated."""
    flag: str | None = None
    """By default the parameter's name, with dashes."""
    required: bool = False
    """In the shell, though Python has a default."""
    python: str = ""
    """What only a caller in Python needs to know."""


class Argument(Option):
    """Marks a parameter that the shell takes by position."""


@dataclass(frozen=True)
class FieldsOf:
    """Marks `**options` as the fields of a dataclass, each of which is declared with an `Option`."""

    owner: type


def files(help: str, python: str = "") -> Option:
    """An option that names a file to read, and may be repeated."""
    return Option(f"{help} May be repeated.", "FILE", list[Path], python=python)


def column(help: str) -> Option:
    """An option that names a column."""
    return Option(help, "COLUMN", str)


@dataclass(frozen=True)
class Parameter:
    """One declared option or argument of a command."""

    name: str
    option: Option
    shell_type: Any
    default: Any
    """Python's, or `NO_DEFAULT`."""
    is_variadic: bool

    @property
    def is_argument(self) -> bool:
        return isinstance(self.option, Argument)

    @property
    def is_required(self) -> bool:
        """In the shell."""
        return self.option.required or (self.default is NO_DEFAULT and not self.is_variadic)

    @property
    def flags(self) -> list[str]:
        """A switch that is not simply off by default has a second flag, which turns it off."""
        flag = self.option.flag or f"--{self.name.replace('_', '-')}"
        has_opposite = self.shell_type is bool and self.default is not False
        return [flag, f"--no-{flag[2:]}"] if has_opposite else [flag]


@dataclass(frozen=True)
class Command:
    """What `@command` records of a function, as its attribute `command`."""

    name: str
    function: Callable[..., Any]
    description: str
    """The docstring, without its sections for Python."""
    serves: bool
    summary_with_json: bool

    @cached_property
    def parameters(self) -> list[Parameter]:
        return list(_declared(self.function))


def command(
    name: str | None = None, *, serves: bool = False, summary_with_json: bool = False
) -> Callable[[Function], Function]:
    """Declare a function as a command, and add its options to its docstring under `Args`.

    The function returns a result with `to_dict()`, which `--json` prints, and `__rich__()`, its summary.

    Args:
        name: In the shell. By default the function's own.
        serves: The result is a server and a context manager, and the shell calls its `wait()` until Ctrl-C.
        summary_with_json: Under `--json`, print the summary to standard error, as it has notes of its own.
    """

    def declare(function: Any) -> Any:
        paragraphs = (inspect.getdoc(function) or "").split("\n\n")
        end = next(
            (i for i, text in enumerate(paragraphs) if text.startswith(("Returns:", "Example:"))), None
        )
        description = paragraphs[:end]
        declared = Command(
            name or function.__name__, function, "\n\n".join(description), serves, summary_with_json
        )
        arguments = "\n".join(["Args:", *map(_documented, declared.parameters)])
        function.__doc__ = "\n\n".join([*description, arguments, *paragraphs[len(description) :]])
        function.command = declared
        return function

    return declare


def _declared(owner: Callable[..., Any]) -> Iterator[Parameter]:
    """Parameters without an `Option`, such as `**settings`, are for Python alone."""
    for parameter in inspect.signature(owner).parameters.values():
        if get_origin(parameter.annotation) is not Annotated:
            continue
        python_type, *_, marker = get_args(parameter.annotation)
        if isinstance(marker, FieldsOf):
            yield from _declared(marker.owner)
        else:
            is_variadic = parameter.kind is parameter.VAR_POSITIONAL
            shell_type = list[str] if is_variadic else marker.shell or _shell_type(python_type)
            yield Parameter(parameter.name, marker, shell_type, parameter.default, is_variadic)


def _shell_type(python_type: Any) -> type:
    """A switch or a number if Python takes nothing else, and otherwise text."""
    is_union = get_origin(python_type) in (Union, UnionType)
    types = set(get_args(python_type) if is_union else [python_type]) - {NoneType}
    return types.pop() if len(types) == 1 and types <= {bool, int, float} else str


def _documented(parameter: Parameter) -> str:
    option = parameter.option
    text = f"{'*' * parameter.is_variadic}{parameter.name}: {option.help} {option.python}"
    return textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
