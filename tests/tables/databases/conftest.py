from itertools import count

import pytest

from pgcl_dist import import_tables
from tests.tables.databases.shops import folder_of


@pytest.fixture
def from_folder(tmp_path):
    """Imports a dict of tables, which it writes as a folder."""
    numbers = count()

    def run(tables, suffix="csv", /, **options):
        number = next(numbers)
        folder = folder_of(tmp_path / f"tables{number}", tables, suffix)
        return import_tables(database=folder, out=tmp_path / f"store{number}", **options)

    return run
