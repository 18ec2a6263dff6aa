import pytest

from tests.released.questions import V0_1


@pytest.fixture
def released_project(request, tmp_path, monkeypatch):
    """A copy of the project of the test's `release`, or else of the first, as the working directory.

    The cache is empty.
    """
    release = request.getfixturevalue("release") if "release" in request.fixturenames else V0_1
    project = release.copy_project(tmp_path / "project")
    monkeypatch.chdir(project)
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    return project
