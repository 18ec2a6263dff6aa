"""Named datasets, opened by PyG's own classes. It takes seconds to import, so only a first use does."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgcl_dist.config import DataConfig
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.store import VERSION, GraphStore, is_store
from pgcl_dist.storage.cache import DATA, DOWNLOADED, add_alias, cache_dir, cache_lock, find_alias
from pgcl_dist.storage.checksums import digest, stamp_of
from pgcl_dist.storage.holds import hold

if TYPE_CHECKING:
    from torch_geometric.data import Data, Dataset

DEMO_NEIGHBORS = 10
TU_NAMES = (
    "AIDS BZR BZR_MD COIL-DEL COLLAB COX2 COX2_MD DD DHFR ENZYMES FRANKENSTEIN IMDB-BINARY IMDB-MULTI "
    "MSRC_9 MSRC_21 MUTAG Mutagenicity NCI1 NCI109 PROTEINS PROTEINS_full PTC_FM PTC_FR PTC_MM PTC_MR "
    "REDDIT-BINARY REDDIT-MULTI-5K REDDIT-MULTI-12K"
)


@dataclass(frozen=True)
class _Source:
    name: str
    open: Callable[[str], "Dataset"]
    raw_folder: str  # under the root


def _tu_source(name: str) -> _Source:
    return _Source(name, partial(_open_pyg, "TUDataset", name=name, use_node_attr=True), f"{name}/raw")


def _sources() -> dict[str, _Source]:
    families: list[tuple[str, str, Callable[[str], str]]] = [
        ("Planetoid", "Cora CiteSeer PubMed", str),
        ("CitationFull", "DBLP Cora_ML", str.lower),
        ("WebKB", "Cornell Texas Wisconsin", str.lower),
        ("WikipediaNetwork", "Chameleon Squirrel", lambda name: f"{name.lower()}/geom_gcn"),
        ("Amazon", "Computers Photo", str),
        ("Coauthor", "CS Physics", str),
        (
            "HeterophilousGraphDataset",
            "Roman-empire Amazon-ratings Minesweeper Tolokers Questions",
            lambda name: name.lower().replace("-", "_"),
        ),
    ]
    sources = [
        _Source(name, partial(_open_pyg, family, name=name), f"{folder(name)}/raw")
        for family, names, folder in families
        for name in names.split()
    ]
    # These share their names with Planetoid's, so they get a folder of their own.
    for name in ("Cora", "CiteSeer", "PubMed"):
        opener = partial(_open_pyg, "CitationFull", subfolder="CitationFull", name=name)
        sources.append(_Source(f"{name}_Full", opener, f"CitationFull/{name.lower()}/raw"))
    sources.append(_Source("Actor", partial(_open_pyg, "Actor", subfolder="Actor"), "Actor/raw"))
    sources.extend(_tu_source(name) for name in TU_NAMES.split())
    return {_plain(source.name): source for source in sources}


def _plain(name: str) -> str:
    return name.lower().replace("_", "-")


def _open_pyg(family: str, root: str, subfolder: str = "", **options: Any) -> "Dataset":
    from torch_geometric import datasets

    return getattr(datasets, family)(str(Path(root, subfolder)), **options)


def _open_ogb(name: str, root: str) -> "Dataset":
    try:
        from ogb.nodeproppred import PygNodePropPredDataset
    except ImportError as error:
        raise PGCLError(f"{name} needs the ogb package: pip install ogb") from error
    import torch
    from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    with torch.serialization.safe_globals([DataEdgeAttr, DataTensorAttr, GlobalStorage]):
        return PygNodePropPredDataset(name, root)


def demo_graph() -> "Data":
    """scikit-learn's 1,797 handwritten digits, each linked to its nearest neighbours."""
    import torch
    from sklearn.datasets import load_digits
    from sklearn.metrics import euclidean_distances
    from torch_geometric.data import Data

    x, y = load_digits(return_X_y=True)
    # Pixels are small integers, so distances tie exactly; a stable sort breaks ties alike everywhere.
    nearest = [euclidean_distances(row[None], x, squared=True)[0].argsort(kind="stable") for row in x]
    target = torch.stack([torch.from_numpy(order[1 : DEMO_NEIGHBORS + 1]) for order in nearest]).flatten()
    source = torch.arange(len(x)).repeat_interleave(DEMO_NEIGHBORS)
    return Data(x=torch.tensor(x), edge_index=torch.stack([source, target]), y=torch.tensor(y))


def data_root(config: DataConfig) -> Path:
    return Path(config.root or os.environ.get("PGCL_DATA") or cache_dir(DATA)).expanduser().resolve()


def open_dataset(config: DataConfig) -> GraphStore:
    """The store that `data.name` stands for, built on first use."""
    if is_store(config.name):
        return GraphStore(config.name)
    if config.name.lower() == "demo":
        return _converted("demo", demo_graph, lambda: DEMO_NEIGHBORS)
    root = data_root(config)
    source = _find(config.name, root)
    folder = (root / source.raw_folder).parent
    hold(folder)
    return _converted(source.name, partial(_read, source, root), partial(_stamps, folder))


def _converted(name: str, read: Callable[[], "Dataset | Data"], state: Callable[[], object]) -> GraphStore:
    """The store of `read()`, which is not called again while `state()` stays as it left it."""
    if path := find_alias(digest(VERSION, name, state())):
        return GraphStore(path)
    from pgcl_dist.graph.from_pyg import store_from_pyg

    dataset, alias = read(), digest(VERSION, name, state())
    store = store_from_pyg(dataset, name, is_plain=True)  # as the paper has them
    add_alias(alias, store.path)
    return store


def _stamps(folder: Path) -> list[tuple[Path, tuple[int, ...]]]:
    paths = (path for part in ("raw", "processed") for path in sorted(folder.glob(f"{part}/*")))
    return [(path, stamp_of(path.stat())) for path in paths if path.is_file()]


def _read(source: _Source, root: Path) -> "Dataset":
    from http.client import HTTPException

    from aiohttp import ClientError

    # PyG prints its progress, and two processes must not unpack one dataset at once.
    with cache_lock(digest(root, source.name)), redirect_stdout(sys.stderr):
        try:
            folder = root / Path(source.raw_folder).parts[0]
            is_new, dataset = not folder.exists(), source.open(str(root))
            if is_new and folder.is_dir():
                (folder / DOWNLOADED).touch()
            return dataset
        except PGCLError:
            raise
        except (OSError, ClientError, HTTPException) as error:
            raise PGCLError(
                f"Could not download or read {source.name} ({type(error).__name__}: {error}). Put its raw "
                f"files in {root / source.raw_folder}, or point data.root or $PGCL_DATA at a copy."
            ) from error
        except Exception as error:  # each of PyG's readers fails in its own way on a damaged file
            raise PGCLError(
                f"The files of {source.name} in {(root / source.raw_folder).parent} are truncated or damaged "
                f"({type(error).__name__}: {error}). Delete that folder to download them again."
            ) from error


def _find(name: str, root: Path) -> _Source:
    sources = _sources()
    if _plain(name) in sources:
        return sources[_plain(name)]
    if name.lower().startswith("ogbn-"):
        return _Source(
            name.lower(), partial(_open_ogb, name.lower()), f"{name.lower().replace('-', '_')}/raw"
        )
    if name.lower().startswith("tu:"):
        return _tu_source(name[3:])
    for edges in root.glob("*/raw/*_A.txt"):
        if edges.parts[-3].lower() == name.lower():
            return _tu_source(edges.parts[-3])
    if os.sep in name or os.path.exists(name):  # noqa: PTH110
        raise PGCLError(f"There is no graph store at {name}. `pgcl import` makes one from tables.")
    hint = did_you_mean(name, ["demo", *(source.name for source in sources.values())])
    raise PGCLError(
        f"Unknown dataset '{name}'.{hint} data.name takes a PyG dataset, `demo`, the path of a store, "
        "or `tu:NAME` for any TUDataset."
    )
