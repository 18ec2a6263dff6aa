from itertools import count

import pytest

from pgcl_dist import import_tables


@pytest.fixture
def file(tmp_path):
    def write(content, name="labels.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def imported(file, tmp_path):
    """Imports tables that are given as their files' content."""
    numbers = count()

    def run(edges, nodes=None, features=None, **options):
        given = {"edges.csv": edges, "nodes.csv": nodes, "features.json": features}
        sources = [file(c, name) if isinstance(c, str | bytes) else c for name, c in given.items()]
        return import_tables(*sources, **{"out": tmp_path / "stores" / str(next(numbers))} | options)

    return run
