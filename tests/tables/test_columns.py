"""Which column is what, and what the features make of cells as other tools write them."""

import numpy as np
import pandas as pd
import pytest

from pgcl_dist import PGCLError, import_tables
from pgcl_dist.tables.features import columns
from tests.tables.graphs import ids_of, pairs_of, roles_of

COUNT = 40
GENERATOR = np.random.default_rng(0)
ACCOUNTS, SIZES = GENERATOR.permutation(COUNT), GENERATOR.normal(50, 5, COUNT).round(2)
EDGES = pd.DataFrame({"source": ACCOUNTS, "target": np.roll(ACCOUNTS, 1)})


def nodes_with(**cells):
    return pd.DataFrame({"id": ACCOUNTS, **cells})


def csv(frame):
    return frame.to_csv(index=False)


@pytest.mark.parametrize("counter", ["", "Unnamed: 0", "index", "X"])
@pytest.mark.parametrize("order", [["account", "size"], ["size", "account_id"]])
def test_a_row_counter_never_beats_the_column_that_holds_the_ids(imported, counter, order):
    nodes = pd.DataFrame({counter: range(COUNT)} | {c: SIZES if c == "size" else ACCOUNTS for c in order})
    result = imported(EDGES, csv(nodes))
    assert ids_of(result) == list(map(str, ACCOUNTS)) and result.store.num_features == 1


def test_a_column_that_may_be_the_ids_or_a_rank_is_not_guessed_at(imported):
    nodes = pd.DataFrame({"size": SIZES, "place": ACCOUNTS})
    with pytest.raises(PGCLError, match="each of 'the index', 'place' holds the ids"):
        imported(EDGES, nodes)
    assert imported(EDGES + 100, nodes.assign(place=ACCOUNTS + 100)).schema.nodes[0].id == "place"
    with pytest.raises(PGCLError, match="in 'place' is repeated"):
        imported(EDGES, pd.concat([nodes, nodes[:1]], ignore_index=True)[["place", "size"]])


def test_a_counter_is_the_id_where_only_it_holds_the_ids(imported):
    assert ids_of(imported(EDGES, pd.DataFrame({"size": SIZES}).to_csv())) == list(map(str, range(COUNT)))
    tasks = pd.DataFrame({"id": range(COUNT), "account_id": ACCOUNTS + 100, "size": SIZES})
    assert imported(EDGES, tasks).schema.nodes[0].id == "id"
    assert imported(EDGES + 100, tasks).schema.nodes[0].id == "account_id"
    with pytest.raises(PGCLError, match=r"each of 'id', 'account_id' holds the ids.*--id-column"):
        imported(EDGES, tasks.assign(account_id=ACCOUNTS))


def test_a_row_counter_is_no_end_of_an_edge(imported, file):
    pairs = pd.DataFrame({"index": [0, 1], "a": [7, 8], "b": [8, 9]})
    assert pairs_of(imported(pairs)) == pairs_of(imported({"x:x": pairs})) == {"7-8", "8-9"}
    with pytest.raises(PGCLError, match=r"first column counts the rows.*--source-column"):
        imported(EDGES.to_csv(header=False))
    assert imported("".join(f"{i} {i // 2} {1 + i % 3}\n" for i in range(1, 60))).store.num_edges == 59


def test_float32_ids_that_may_have_merged_are_refused(imported):
    ids = np.float32([1, 2**24 + 2])
    for edges, nodes in (
        (pd.DataFrame({"u": ids, "v": ids[::-1]}), None),
        ("1,1\n", pd.DataFrame({"id": ids})),
    ):
        with pytest.raises(PGCLError, match=r"row \d: the id .* has lost its last digits"):
            imported(edges, nodes)


def test_ends_as_numpy_r_and_web_pages_write_them(imported, tmp_path):
    np.savetxt(tmp_path / "saved.txt", [[3, 40], [40, 512]])
    assert ids_of(imported(tmp_path / "saved.txt")) == ["3", "40", "512"]
    with pytest.raises(PGCLError, match=r"row 3: the id 'NA'.*missing value.*--drop-unknown"):
        imported("from,to\n11,12\n12,NA\n")
    assert ids_of(imported("from,to\n11,12\n12,NA\n", drop_unknown=True)) == ["11", "12"]
    assert ids_of(imported("from,to\nEU,NA\n")) == ["EU", "NA"]
    towns = imported("from,to\nLa Paz,Lima\nLa\u00a0Paz,Quito\n")
    assert pairs_of(towns) == {"La Paz-Lima", "La Paz-Quito"}
    assert imported("from,to\nLa\u202fPaz,Cali\n", append=towns.store).store.num_nodes == 4


def test_weights_are_not_taken_for_nodes(imported):
    with pytest.raises(PGCLError, match="has only 'target', 'weight', and needs both ends"):
        imported("target,weight\na,1\nb,2\n")


def test_a_copy_of_the_label_is_no_feature_unless_named(imported):
    labels = np.array(["oak", "fir", "elm"])[ACCOUNTS % 3]
    nodes = nodes_with(code=ACCOUNTS % 3, near=(ACCOUNTS % 3) * (ACCOUNTS != 1), label=labels)
    nodes.loc[30:, "label"] = None
    nodes.loc[0, "near"] = 7
    roles = roles_of(imported(EDGES, nodes))
    assert roles["code"] == "left out: repeats the label" and roles["near"].startswith("number")
    assert roles_of(imported(EDGES, nodes, categories="code"))["code"] == "category, 3 values"


@pytest.mark.parametrize("sentinels", [[-9999], [1e9], [-9999, 9999, -9999]])
def test_a_few_far_numbers_do_not_erase_their_column(imported, sentinels):
    clean, count = imported(EDGES, nodes_with(size=SIZES)), len(sentinels)
    result = imported(EDGES, nodes_with(size=[*sentinels, *SIZES[count:]]))
    x, expected = result.store.x[count:, 0], clean.store.x[count:, 0]
    assert np.corrcoef(x, expected)[0, 1] > 0.99 and x.std() > 0.5 * expected.std()
    assert (result.report.counts["clipped_numbers"], roles_of(clean)["size"]) == (count, "number")


def test_clipping_follows_no_order_of_rows_and_spares_long_tails_and_flags(imported, monkeypatch):
    monkeypatch.setattr(columns, "SAMPLED_ROWS", 20)
    tails = {"income": np.exp(SIZES / 2.5), "flag": (ACCOUNTS == 3) * 1, "year": 2020 - (ACCOUNTS == 3)}
    nodes = nodes_with(size=[-9999, *SIZES[1:]], **tails)
    result = imported(EDGES, nodes)
    assert [name for name, role in roles_of(result).items() if "clipped" in role] == ["size"]
    np.testing.assert_allclose(imported(EDGES, nodes[::-1]).store.x[::-1], result.store.x, atol=1e-6)


def test_infinities_and_error_cells_are_missing_values(imported):
    def store_with(*cells):
        nodes = nodes_with(size=[*cells, *SIZES[3:]], town=[cells[-1], *"abc" * 13])
        return imported(EDGES, csv(nodes)).store

    assert store_with("inf", "-Inf", "#DIV/0!").fingerprint == store_with("", "", "").fingerprint


@pytest.mark.parametrize(
    ("title", "spelling"),
    [
        ("v", lambda vector: str(vector.tolist())),
        ("v", str),
        ("v", lambda vector: " ".join(map(str, vector))),
        ("v:float[]", lambda vector: ";".join(map(str, vector))),
    ],
)
def test_vectors_in_a_cell_are_the_numbers_that_a_frame_gives(imported, title, spelling):
    vectors = list(np.random.default_rng(1).normal(size=(COUNT - 1, 3)).round(3))
    frame = imported(EDGES, nodes_with(v=[None, *vectors], size=SIZES))
    text = csv(nodes_with(**{title: [None, *map(spelling, vectors)]}, size=SIZES))
    assert imported(EDGES, text).store.fingerprint == frame.store.fingerprint
    assert imported(EDGES, text, like=frame).store.fingerprint == frame.store.fingerprint
    assert imported(EDGES, text, ignore="v").store.num_features == 1
    assert roles_of(imported(EDGES, text, ignore="3"))["size"] == "left out: ignored"


def test_a_huge_number_in_a_vector_is_named(imported):
    with pytest.raises(PGCLError, match=r"row 2: '1e308' in 'v\[2\]' is too large"):
        imported(EDGES, csv(nodes_with(v="[0.5, 1e308]")))


def test_a_vector_that_numpy_cut_short_is_refused(imported):
    with pytest.raises(PGCLError, match="row 2: the vector in 'v' was cut short"):
        imported(EDGES, csv(nodes_with(v=str(np.arange(2000) / 4))))


@pytest.mark.parametrize("join", ["|".join, "; ".join, ",".join, str, list])
def test_each_item_of_a_list_is_a_feature(imported, join):
    genres = ["Action", "Film Noir", "War", "Drama"]
    lists = [[genres[(row + step) % 4] for step in range(1 + row % 3)] for row in range(COUNT)]
    x = imported(EDGES, nodes_with(genres=list(map(join, lists)))).store.x
    assert (x > 0).tolist() == [[genre in own for genre in sorted(genres)] for own in lists]


def test_a_comma_in_a_name_makes_no_list(imported):
    towns = ["Paris, France", "Lyon, France", "Graz, Austria", "Rome, Italy"] * 10
    assert roles_of(imported(EDGES, nodes_with(town=towns)))["town"] == "category, 4 values"


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("m.csv", "no,smiles\n3,CCO\n8,CN\n", ["3", "8"]),
        ("m.csv", ",smiles\n0,CCO\n1,CN\n", ["0", "1"]),
        ("m.csv", "logp,smiles\n0.5,CCO\n1.5,CN\n", ["1", "2"]),
        ("m.smi", "CCO ethyl alcohol\n\nCN amino methane, dry\n", ["ethyl alcohol", "amino methane, dry"]),
    ],
)
def test_molecules_keep_the_numbers_and_names_of_their_file(file, name, content, ids):
    assert ids_of(import_tables(molecules=file(content, name))) == ids
