"""Work that release 0.1 began on a large graph goes on with that release's default batch and steps."""

from collections.abc import Callable, Mapping
from typing import Any

from pgcl_dist.api.run_folder import FORMAT, MANIFEST, default_out
from pgcl_dist.api.sources import open_graph
from pgcl_dist.config import Config, load_config, with_defaults
from pgcl_dist.config.compatibility import keys_added_since
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.ledger import Ledger
from pgcl_dist.storage.staging import peeked_folder

StoredSettings = Callable[[Config, GraphStore], Mapping[str, Any] | None]
"""The dotted settings of the work in the folder that this config leads to, if there is any."""


def _settings_of_run(config: Config, store: GraphStore) -> dict[str, Any] | None:
    with peeked_folder(config.out or default_out(config, store)) as folder:
        return Ledger(folder, MANIFEST, FORMAT).read(lambda settings, **_: settings)


def open_work(
    asked: Config, graph: Any | None, stored_settings: StoredSettings = _settings_of_run
) -> tuple[Config, GraphStore]:
    """`open_graph`, for a command that resumes. By default that of a run."""
    config, store = open_graph(asked, graph)
    named = load_config(asked, data=config.data)
    released = with_defaults(named, store.num_instances, store.is_graph_set, grows=False)
    stored = None if released == config else stored_settings(released, store)
    return released if stored and keys_added_since(stored) else config, store
