"""Runs commands on the small disk at `sys.argv[1]`, each with more and more room, and prints how they end."""

import io
import json
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

from pgcl_dist import PGCLError
from pgcl_dist.cli import app, main
from pgcl_dist.storage.arrays import create_array, scratch_array
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.tables.reading.database import open_database

PAGE = 4096


def spill():
    with open_database(Path.cwd(), "10MB") as database:
        database.run("SET threads = 1")
        database.run("CREATE TABLE numbers AS SELECT hash(range) FROM range(2_000_000)")


def save():
    with atomic_file(Path("saved.npy")) as draft:
        np.save(draft, np.ones(1 << 14))


CALLS = {
    "save": save,
    "spill": spill,
    "create_array": lambda: create_array(Path("array.npy").absolute(), (1 << 14,)).fill(1),
    "scratch_array": lambda: scratch_array(Path.cwd(), (1 << 14,)).fill(1),
}


def leave_room(disk, room):
    (disk / "ballast").unlink(missing_ok=True)
    with (disk / "ballast").open("wb") as file:
        if (size := shutil.disk_usage(disk).free - room) > 0:
            os.posix_fallocate(file.fileno(), 0, size)


def attempt(line, in_shell):
    """The exit code, or the name of an error that is no PGCLError; and the message."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        try:
            if line in CALLS:
                CALLS[line]()
            elif in_shell:
                main(shlex.split(line))
            else:
                app(shlex.split(line), standalone_mode=False)
        except SystemExit as ended:
            return ended.code, said.getvalue()
        except Exception as error:
            return 2 if isinstance(error, PGCLError) else type(error).__name__, f"Error: {error}"
    return 0, said.getvalue()


def attempts(disk, line):
    room = 0
    while True:
        leave_room(disk, room)
        code, message = attempt(line, in_shell=room == 0)
        scratch = [*disk.rglob(".draft*"), *disk.rglob("*scratch*"), *(disk / "tmp").iterdir()]
        yield {"room": room, "code": code, "message": message, "scratch": list(map(str, scratch))}
        if code == 0 or room > shutil.disk_usage(disk).total:
            return
        room = 3 * room + PAGE


if __name__ == "__main__":
    disk, lines = Path(sys.argv[1]), sys.argv[2:]
    os.chdir(disk)
    (disk / "tmp").mkdir()
    tempfile.tempdir = str(disk / "tmp")
    os.environ["PGCL_CACHE"] = str(disk / "cache")
    print(json.dumps({line: list(attempts(disk, line)) for line in lines}))
