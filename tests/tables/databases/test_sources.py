import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from pgcl_dist import PGCLError, import_tables
from pgcl_dist.tables.databases.catalog import SqlCatalog
from tests.tables.databases.shops import DECLARED, check_declared, edges, keys

PASSWORD = "tiger7Qz"


def sqlite_file(path, statements=DECLARED):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statements.format(bytes="BLOB"))


def duckdb_file(path, statements=DECLARED):
    with duckdb.connect(path) as connection:
        connection.execute(statements.format(bytes="BLOB"))


@pytest.mark.parametrize("write", [sqlite_file, duckdb_file])
def test_a_file_is_read_by_its_declared_keys_and_left_as_it_was(write, tmp_path, monkeypatch):
    (folder := tmp_path / "odd #%41 name").mkdir()
    write(tmp_path / "first")
    before = (path := (tmp_path / "first").rename(folder / "shop.bin")).read_bytes()
    monkeypatch.setattr(SqlCatalog, "BATCH_ROWS", 2)
    check_declared(import_tables(database=path, out=tmp_path / "graph"))
    assert list(folder.iterdir()) == [path] and path.read_bytes() == before


def test_sqlite_keys_may_be_bytes_be_spelled_otherwise_or_point_beside_the_primary_key(tmp_path):
    sqlite_file(
        tmp_path / "a.db",
        """CREATE TABLE Users (n BLOB PRIMARY KEY, mail TEXT UNIQUE);
        CREATE TABLE sent (a BLOB REFERENCES USERS, b TEXT REFERENCES users (MAIL));
        CREATE TABLE unused (n);
        INSERT INTO Users VALUES (x'ff01', 'a@example.com'), (x'ff02', 'b@example.com');
        INSERT INTO sent VALUES (x'ff01', 'b@example.com');""",
    )
    result = import_tables(database=f"sqlite:///{tmp_path / 'a.db'}", out=tmp_path / "graph")
    assert edges(result, "Users:sent:Users") == {("ff01", "ff02", ""): 1}
    assert "These tables have no rows, and were left out: unused." in result.report.notes


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("missing.db", "There is no file or folder missing.db"),
        ("notes.txt", "notes.txt is not a database"),
        ("empty", "There are no tables in empty"),
        ("cut.db", "cut.db cannot be read"),
        (f"mysql://ann:{PASSWORD}@127.0.0.1/shop", "--database takes"),
        (f"dbname=shop password={PASSWORD}", "--database takes"),
    ],
)
def test_what_is_no_database_is_named(source, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    Path("notes.txt").write_text("a,b\n")
    Path("cut.db").write_bytes(b"SQLite format 3\0" + bytes(200))
    with pytest.raises(PGCLError, match=named) as caught:
        import_tables(database=source)
    assert PASSWORD not in str(caught.value)


@pytest.fixture(scope="module")
def server():
    """The port of a PostgreSQL of our own on loopback, with the shop and a user who may only read it."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *map(str, debian)]))
    if os.environ.get("PGCL_REQUIRE_POSTGRESQL"):
        import psycopg

        assert initdb, "PostgreSQL is not installed"
    else:
        psycopg = pytest.importorskip("psycopg")
        if initdb is None:
            pytest.skip("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "-U",
            "owner",
            "-E",
            "UTF8",
            "--no-sync",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
        )
        settings = f"-h 127.0.0.1 -p {port} -k {folder} -F -c DateStyle=German -c TimeZone=Asia/Tokyo"
        run("pg_ctl", "start", "-l", "log", "-o", settings)
        try:
            with psycopg.connect(host=folder, port=port, user="owner", dbname="postgres") as connection:
                connection.execute(DECLARED.format(bytes="BYTEA") + OF_POSTGRESQL)
            yield port
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


OF_POSTGRESQL = f"""
CREATE SCHEMA web;
CREATE TABLE web.users (id UUID PRIMARY KEY, scores REAL[], paid MONEY);
CREATE TABLE web.visits (user_id UUID REFERENCES web.users, seen TIMESTAMPTZ, pages INTEGER, ms INTEGER)
    PARTITION BY RANGE (pages);
CREATE TABLE web.short PARTITION OF web.visits FOR VALUES FROM (0) TO (5);
CREATE TABLE web.long PARTITION OF web.visits DEFAULT;
INSERT INTO web.users VALUES (md5('a')::uuid, '{{0.5,1.5}}', 1200.5), (md5('b')::uuid, '{{2.5,1}}', 3);
INSERT INTO web.visits VALUES
    (md5('a')::uuid, '2024-01-02 01:00+02', 1, 5), (md5('b')::uuid, '2024-03-01 00:00Z', 9, 7),
    (md5('b')::uuid, '2024-03-01 00:00Z', 2, 8);
CREATE SEQUENCE web.counter;
CREATE VIEW web.counting AS SELECT nextval('web.counter');
CREATE USER reader PASSWORD '{PASSWORD}';
GRANT pg_read_all_data TO reader;
GRANT ALL ON web.counter TO reader;
"""


def address(port, password=PASSWORD, rest=""):
    return f"postgresql://reader:{password}@127.0.0.1:{port}/postgres{rest}"


def test_postgresql_is_read_by_its_declared_keys_and_its_password_is_kept_nowhere(server, tmp_path, capfd):
    check_declared(result := import_tables(database=address(server), out=tmp_path / "graph"))
    assert PASSWORD not in "".join([*capfd.readouterr(), repr(result), str(result.to_dict())])
    assert not any(PASSWORD.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_postgresql_types_partitions_and_schemas(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    source = f"postgres://reader@127.0.0.1:{server}/postgres?options=-csearch_path%3Dweb"
    result = import_tables(database=source, out=tmp_path / "graph")
    assert keys(result) == {"visits.user_id -> users"}
    assert edges(result, "visits:users").total() == 3
    assert sorted({time for _, _, time in edges(result, "visits:users")}) == [
        "2024-01-01 23:00:00",
        "2024-03-01",
    ]
    assert result.schema.of_type("users").columns == {"scores": "vector", "paid": "number"}
    with pytest.raises(PGCLError, match=r"'counting' .* read-only transaction"):
        import_tables(database=source, tables="counting")


@pytest.mark.parametrize(
    ("password", "rest", "named"),
    [
        (f"{PASSWORD}x", "", "password authentication failed"),
        (PASSWORD, "2", 'database "postgres2" does not exist'),
        (PASSWORD, "?nonsense=1", "address cannot be read"),
        (f"{PASSWORD}%zz", "", "address cannot be read"),
        (f"{PASSWORD}@127.0.0.1", "", "%40 for @"),
    ],
)
def test_a_refused_address_does_not_show_its_password(server, password, rest, named):
    with pytest.raises(PGCLError, match=named) as caught:
        import_tables(database=address(server, password, rest))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
