"""The JSON file that a run, a sweep or a reproduction resumes from."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.storage.staging import StagedFolder

VERSION = 1
State = TypeVar("State")


class Ledger:
    """The file `name` in `folder`, of format `kind`: what work was begun with, and how far it has come."""

    def __init__(self, folder: StagedFolder, name: str, kind: str, version: int = VERSION) -> None:
        self._folder, self._name, self._kind, self._version = folder, name, kind, version
        self.where = without_secrets(folder.address)

    def read(self, parse: Callable[..., State], advice: str = "") -> State | None:
        """`parse` takes the file's entries as keywords. None if nothing was written yet."""
        path = self._folder.path / self._name
        if not path.is_file():
            return None
        try:
            return parse(**read_manifest(path, self._kind, self._version))
        except (KeyError, TypeError) as error:
            raise PGCLError(f"{child(self.where, self._name)} is damaged: {error!r}.{advice}") from error

    def write(self, content: dict[str, Any]) -> None:
        write_manifest(self._folder.path / self._name, self._kind, self._version, content)
        self._folder.publish(self._name)

    def refusal(self, changes: Iterable[str], advice: str = "") -> PGCLError:
        return PGCLError(
            f"{self.where} holds a {self._kind} with other settings: {'; '.join(changes)}. "
            f"Nothing was overwritten. Choose another out{advice}."
        )


def changed_settings(stored: Mapping[str, Any], now: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """Each dotted key that differs, with its stored value and its present one."""
    return [
        (key, stored.get(key), now.get(key)) for key in {**stored, **now} if stored.get(key) != now.get(key)
    ]
