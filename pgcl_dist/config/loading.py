"""From YAML files, mappings and `key=value` words to a checked `Config`."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from pgcl_dist.config.settings import Config
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.storage.jobs import existing_path
from pgcl_dist.storage.migrations.settings import REMOVED_KEYS, migrated_yaml


def relocated(name: str, named_in: Path, is_same_graph: Callable[[Path], bool] = lambda _: False) -> str:
    """The store that came along with the file `named_in`, which holds its old path `name`; else `name`.

    The file does not say where it lay itself, so each folder above it is tried as the project's root.
    """
    original, named_in = Path(name), named_in.resolve()
    if not original.is_absolute():
        return name
    for root in named_in.parents:
        for old_root in reversed(original.parents):
            store = root / original.relative_to(old_root)
            if not _is_store(store):
                continue
            if store == original or not _is_store(original):
                return str(store)
            # A store of the same name may be another project's. A copy leaves the file's twin behind.
            if os.path.isfile(old_root / named_in.relative_to(root)) or is_same_graph(store):  # noqa: PTH113
                say(f"Reading the graph at {store}, this project's copy of {original}.")
                return str(store)
    return name


def _is_store(path: Path) -> bool:
    return os.path.isfile(path / "store.json")  # noqa: PTH113 (false, not an error, if we may not look)


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def load_config(*sources: ConfigSource, **settings: Any) -> Config:
    """Combine settings from files, strings and mappings, and check them.

    Args:
        *sources: Paths of YAML files, `key=value` strings, mappings (nested, or with dotted keys) or
            `Config` objects. The path of a graph store is short for `data.name=PATH`. Later sources
            override earlier ones. A `Config` contributes only the keys that were set in it.
        **settings: Top-level keys, or sections as mappings. They override all sources.

    Returns:
        The `Config`, in which every setting that was not given has its default.

    Raises:
        PGCLError: If a key is unknown or a value is not allowed. The message names it.

    Example:
        >>> config = load_config("pretrain.steps=200", {"task.shots": 5}, seed=1)
        >>> config.pretrain.steps, config.task.shots, config.seed
        (200, 5, 1)
    """
    tree: dict[str, Any] = {}
    for source in (*sources, settings):
        _merge(tree, _as_mapping(source))
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise PGCLError(" ".join(dict.fromkeys(_explain(problem) for problem in error.errors()))) from None


def flatten(tree: Mapping[str, Any] | BaseModel, prefix: str = "") -> dict[str, Any]:
    """Dotted keys and their values."""
    if isinstance(tree, BaseModel):
        tree = tree.model_dump(mode="json")
    flat = {}
    for key, value in tree.items():
        flat.update(
            flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        )
    return flat


def chosen_keys(config: Config) -> set[str]:
    """The dotted keys that were set in `config`, as opposed to left to their defaults."""
    return set(flatten(config.model_dump(exclude_unset=True)))


def fields(model: type[BaseModel] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting with its dotted key."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _as_mapping(source: ConfigSource) -> Mapping[str, Any]:
    if source is None:
        return {}
    if isinstance(source, Config):
        return source.model_dump(exclude_unset=True)
    if isinstance(source, Mapping):
        return source
    if _names_store(os.fspath(source)):
        return {"data.name": source}
    if isinstance(source, str) and "=" in source and not os.path.isfile(source):  # noqa: PTH113
        key, text = source.split("=", 1)
        field = dict(fields()).get(key)
        # A name or a path stays as typed: YAML would turn `007` into 7 and `a: b` into a mapping.
        is_text = field is not None and field.annotation in (str, str | None) and text not in ("", "null")
        return {key: text if is_text else _parse_yaml(text, f"The value of {key}")}
    path = Path(source).expanduser()
    if not path.is_file():
        raise PGCLError(
            f"There is no config file or graph store at {path}. `pgcl import` makes a store from tables. "
            "A setting is written key=value, such as data.name=Cora for a named dataset."
        )
    tree = _parse_yaml(path.read_bytes(), str(path)) or {}
    if not isinstance(tree, Mapping):
        raise PGCLError(f"{path} must hold `key: value` lines.")
    settings = flatten(tree)
    tree = migrated_yaml(tree, settings, path)
    if "sweep.labels_read" in settings and isinstance(settings.get("data.name"), str):  # a sweep wrote it
        records = {"sweep.searched_split": settings.get("task.split_seed", 0)}
        return {**records, **tree, "data.name": relocated(settings["data.name"], path)}
    return tree


def _names_store(word: str) -> bool:
    """Whether `word` is a store's folder, or an S3 address that is not named like a config file."""
    return (word.startswith("s3://") and not word.endswith((".yaml", ".yml"))) or _is_store(
        existing_path(word)
    )


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise PGCLError(f"{origin} is not valid YAML: {error}") from None


def _merge(tree: dict[str, Any], layer: Mapping[str, Any], model: type[BaseModel] = Config) -> None:
    """Sections merge key by key; any other value, a mapping too, replaces the one before."""
    for dotted, value in layer.items():
        key, _, rest = str(dotted).partition(".")
        default = model.model_fields[key].default if key in model.model_fields else None
        if not isinstance(default, BaseModel):
            tree[str(dotted)] = os.fspath(value) if isinstance(value, os.PathLike) else value
            continue
        if rest:
            value = {rest: value}
        elif isinstance(value, BaseModel):
            value = value.model_dump(exclude_unset=True)
        if not isinstance(value, Mapping | None):
            example = next(iter(type(default).model_fields))
            raise PGCLError(f"'{key}' is a section: set one of its keys, such as {key}.{example}.")
        _merge(tree.setdefault(key, {}), value or {}, type(default))


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if key in REMOVED_KEYS:
        return f"The key '{key}' is gone. {REMOVED_KEYS[key]}"
    if problem["type"] == "extra_forbidden":
        keys = [name for name, _ in fields()]
        same_leaf = [name for name in keys if name.split(".")[-1] == key.split(".")[-1]]
        sections = list(Config.model_fields)
        hint = (
            f" Did you mean '{same_leaf[0]}'?" if len(same_leaf) == 1 else did_you_mean(key, keys + sections)
        )
        return f"Unknown key '{key}'.{hint}"
    reason = problem["msg"].removeprefix("Value error, ")
    if isinstance(problem["input"], Mapping):
        return f"Bad settings{' under ' + key if key else ''}: {reason}."
    return f"Bad value {problem['input']!r} for {key}: {reason}."
