"""Keeps what release 0.1 stored valid as settings are added."""

from collections.abc import Mapping
from typing import Any

from pgcl_dist.config.added_keys import ADDED_KEYS
from pgcl_dist.config.loading import flatten, load_config
from pgcl_dist.config.tree import Config


def load_stored_config(stored: Mapping[str, Any]) -> Config:
    """A whole config that we wrote. A key that it lacks did not exist yet."""
    return load_config(ADDED_KEYS, stored)


def released_settings(config: Config) -> dict[str, Any]:
    """The added keys under which `config` does what the release did."""
    settings = flatten(config)
    return {key: value for key, value in ADDED_KEYS.items() if settings[key] == value}


def identity_of(config: Config, section: str) -> dict[str, Any]:
    """A section, to hash: as the release dumped it, plus the added keys that make a difference."""
    unchanged, values = released_settings(config), config.model_dump()[section]
    return {name: value for name, value in values.items() if f"{section}.{name}" not in unchanged}


def without_added_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted settings, to name a default folder by: a command that sets no added key keeps its folder."""
    defaults = flatten(Config())
    return {key: value for key, value in settings.items() if key not in ADDED_KEYS or value != defaults[key]}


def keys_added_since(stored: Mapping[str, Any]) -> dict[str, Any]:
    """What stored dotted settings lack, with the values that their work was done under."""
    return {key: value for key, value in ADDED_KEYS.items() if key not in stored}


def resumed_config(config: Config, stored: Mapping[str, Any]) -> Config:
    """The config for going on with stored work. Keys added since keep their old effect, unless set."""
    return load_config(keys_added_since(stored), config)
