import shutil

import pytest

from tests.released.questions import PROJECT


@pytest.fixture
def released_project(tmp_path, monkeypatch):
    """A copy of what release 0.1.0 wrote as the working directory, and an empty cache."""
    project = shutil.copytree(PROJECT, tmp_path / "project")
    monkeypatch.chdir(project)
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    return project
