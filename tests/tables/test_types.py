"""Importing graphs with types of node, and long tables of features."""

import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from pgcl_dist import import_tables
from pgcl_dist.cli import main
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.label_tables import read_labels
from tests.typed_graphs import films

RATINGS = "userId,movieId,rating,timestamp\n1,1,4,9\n1,2,5,9\n2,1,3,9\n"


def test_the_command_keeps_ids_apart_by_type_and_gives_each_its_columns(file, tmp_path, capsys):
    files = {
        "--nodes=movie": file("movieId,minutes,name\n1,90,Up\n2,120,Heat\n3,100,Ran\n", "movies.csv"),
        "--nodes=user": file("id,age\n1,30\n2,50\n", "users.csv"),
        "--edges=movie:actor": file("actor,movie\nAl,2\nBob,2\n", "cast.csv"),
        "--edges=user:rates:movie": file(RATINGS, "ratings.csv"),
        "--features=movie": file("id,feature,value\n1,fun,2\n2,crime,1\n", "words.csv"),
    }
    out = tmp_path / "graph"
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "import",
                *(f"{k}={v}" for k, v in files.items()),
                "--weight-column=rating",
                f"--out={out}",
                "--json",
            ]
        )
    assert not stop.value.code
    found, store = json.loads(capsys.readouterr().out), GraphStore(out)
    assert [tuple(kind.values()) for kind in found["types"]] == [
        ("actor", 2, 0),
        ("movie", 3, 3),
        ("user", 2, 1),
    ]
    assert [(each["name"], each["weighted"]) for each in found["relations"]] == [
        ("movie:actor", False),
        ("user:rates:movie", True),
    ]
    movies, users = InstanceIds(store, "movie"), InstanceIds(store, "user")
    assert (movies.find(["1", "Al"]).tolist(), users.find(["1"]).tolist()) == ([2, -1], [5])
    assert movies.details(np.array([3])).to_pylist() == [{"id": "2", "name": "Heat"}]
    assert store.edges().T.tolist() == [[0, 3], [1, 3], [2, 5], [2, 6], [3, 5]]
    for number, kind in enumerate(store.types):
        rows = store.x[:][store.node_types == number]
        assert rows[:, kind.columns].any()
        assert np.count_nonzero(rows) == np.count_nonzero(rows[:, kind.columns])


def test_like_and_append_prepare_each_type_as_before(tmp_path):
    edges, nodes = films()
    whole = import_tables(edges, nodes).store
    is_late = {name: table["movie"] >= 140 for name, table in edges.items()}
    early = import_tables(
        {n: t[~is_late[n]] for n, t in edges.items()}, {"movie": nodes["movie"][:140]}, like=whole
    )
    late = {name: table[is_late[name]] for name, table in edges.items()}
    grown = import_tables(late, {"movie": nodes["movie"][140:]}, append=early.store).store
    assert [kind.num_nodes for kind in grown.types] == [kind.num_nodes for kind in whole.types]
    assert grown.relations.listed == whole.relations.listed
    order = InstanceIds(grown).sorted_rows()
    np.testing.assert_allclose(grown.x[order], whole.x[:], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"nodes": {"movies": films()[1]["movie"]}}, "'movies', which no relation has. Did you mean"),
        ({"nodes": films()[1]["movie"]}, "Say which type --nodes is for"),
        ({"edges": films()[0]["movie:actor"]}, "the edges have no types"),
        ({"edges": {"movie": films()[0]["movie:actor"]}}, "'movie' is not the name of a relation"),
        (
            {"nodes": {"movie": films()[1]["movie"][:100]}},
            "is unknown: it is not in column 'id' of the movie table",
        ),
        ({"ignore": "minuets"}, "No table has the column 'minuets'"),
        ({"graph_column": "name"}, "A set of graphs has no types"),
    ],
)
def test_a_mistake_with_types_is_named(change, named):
    with pytest.raises(PGCLError, match=named):
        import_tables(**dict(zip(("edges", "nodes"), films(), strict=True)) | change)


def test_like_wants_the_same_relations():
    edges, nodes = films()
    store = import_tables(edges, nodes).store
    with pytest.raises(PGCLError, match="has the relation user:rates:movie"):
        import_tables({"movie:actor": edges["movie:actor"]}, nodes, like=store)
    with pytest.raises(PGCLError, match="no relation movie:writer"):
        import_tables(edges | {"movie:writer": edges["movie:actor"]}, nodes, like=store)


@pytest.mark.parametrize(
    ("header", "is_refused"),
    [
        ("userId,movieId", True),
        ("user,movie", True),
        ("follower,followee", False),
        ("user_a,user_b", False),
        ("from_user,to_user", False),
        ("citing,cited", False),
    ],
)
def test_two_kinds_that_share_an_id_are_refused_with_the_typed_command(imported, header, is_refused):
    table = f"{header}\n1,1\n1,2\n2,3\n"
    with pytest.raises(PGCLError, match="--edges user:movie=") if is_refused else nullcontext():
        imported(table)
    assert imported(table, source_column=1, target_column=2).store.num_nodes == 3
    assert imported(f"{header}\n1,7\n1,8\n2,8\n").store.num_nodes == 4


def test_ambiguous_columns_of_two_kinds_get_it_too(imported):
    with pytest.raises(PGCLError, match=r"'userId' and 'movieId' look like two kinds.*--edges user:movie="):
        imported(RATINGS)


def test_a_long_table_of_features_is_the_matrix(imported, file):
    edges, long = "source,target\na,b\nb,c\n", "id,feature,value\nb,y,2\na,x,1.5\nb,x,-1\nb,y,1\n"
    store = imported(edges, features=file(long, "long.csv")).store
    assert store.x[:].tolist() == [[1.5, 0], [-1, 3], [0, 0]]
    assert imported(edges, features=pd.read_csv(file(long))).store.fingerprint == store.fingerprint
    later = imported(edges, features=file("feature;id;value\ny;c;0,5\nz;a;1\n", "later.csv"), like=store)
    assert (later.store.x[:].tolist(), later.report.counts["unseen_feature_ids"]) == (
        [[0, 0], [0, 0], [0, 0.5]],
        1,
    )


@pytest.mark.parametrize(
    ("rows", "named"),
    [("a,x,red\n", "row 2: 'red'"), ("a,x,1\nq,x,1\n", "row 3: the id 'q'"), ("a,,1\n", "feature is empty")],
)
def test_a_mistake_in_a_long_table_is_named(imported, file, rows, named):
    with pytest.raises(PGCLError, match=named):
        imported("source,target\na,b\n", "id\na\nb\n", file(f"id,feature,value\n{rows}", "long.csv"))


def test_columns_named_after_a_type_are_found_in_any_place(file):
    edges = {"user:movie": file("movies,users\nm1,u1\nm2,u1\n", "seen.csv")}
    store = import_tables(edges, features={"movie": file("word,movie,count\nfun,m2,3\n", "words.csv")}).store
    movies = InstanceIds(store, "movie")
    assert store.x[movies.find(["m1", "m2"])][:, 0].tolist() == [0, 3]
    assert read_labels(file("n,movie_id,label\n0,m2,a\n1,m1,b\n"), movies).y.tolist() == [1, 0]


def test_row_numbers_without_a_name_are_not_taken_for_the_ids(imported, file):
    ids = InstanceIds(imported("source,target\n0,1\n2,3\n").store)
    assert read_labels(file(",product_id,label\n0,3,a\n1,2,b\n"), ids).rows.tolist() == [2, 3]


def test_weights_are_no_end_and_a_long_table_may_have_other_columns(file):
    with pytest.raises(PGCLError, match="needs both ends of user:movie"):
        import_tables({"user:movie": file("movie,weight\nm1,3\n", "short.csv")})
    words = file("note,id,feature,value\nseen,b,fun,2\n", "words.csv")
    assert import_tables([("a", "b")], features=words).store.x[:].tolist() == [[0], [2]]
