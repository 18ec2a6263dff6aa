"""Row numbers, a row's own id and another type's ids are never taken for the ids that are wanted."""

import numpy as np
import pyarrow as pa
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.answers.suggestion import blank_sheet
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.tables.graph_reader import read_additions
from pgcl_dist.tables.id_tables import read_ids
from pgcl_dist.tables.label_tables import labelled_type, read_labels
from pgcl_dist.tables.options import ImportOptions

EDGES, NODES = "source,target\n1,2\n2,3\n", "customer,age\n" + "".join(f"{i},{i % 7}\n" for i in range(1, 30))
AS_NEW = ImportOptions(option_prefix="--new-")


@pytest.fixture
def shop(imported, file):
    """Users and items with the same ids and features. Only the items have labels."""
    users = file("user_id,size,type\n1,5,x\n2,7,y\n3,6,z\n", "users.csv")
    items = file("sku,size,label\n1,5,a\n2,7,b\n3,9,a\n", "items.csv")
    edges = {"user:item": file("user_id,sku\n1,2\n2,3\n3,1\n", "bought.csv")}
    return InstanceIds(imported(edges, {"user": users, "item": items}, show="type", ignore="type").store)


def test_a_relation_column_spares_a_table_no_check_of_its_ends(imported, file):
    # The shared id is a source in one relation and a target in the other.
    events = "user_id,item_id,type\n1,7,view\n2,8,view\n3,1,buy\n4,9,buy\n"
    with pytest.raises(PGCLError, match=r"two kinds of node.*user:item="):
        imported(events)
    assert imported({"user:item": file(events)}).store.num_nodes == 8
    payments = "tx,payer,payee,type\n" + "".join(f"{i},{i % 3},{i % 5},{'ab'[i % 2]}\n" for i in range(12))
    for edges in (payments, {"person:person": file(payments)}):
        with pytest.raises(PGCLError, match="which of 'tx', 'payer', 'payee', 'type' are the source"):
            imported(edges)
    assert imported(payments, source_column="payer", target_column="payee").store.num_nodes == 5


@pytest.mark.parametrize("options", [{}, {"ignore": "type"}])
def test_a_rows_own_id_is_not_advised_as_an_end(imported, options):
    rows = "".join(f"{i},{i},{i // 2},{['owner', 'user'][i % 2]}\n" for i in range(12))
    with pytest.raises(PGCLError, match=r"--edges '?client:account="):
        imported("disp_id,client_id,account_id,type\n" + rows, **options)


def test_row_numbers_are_later_ids_only_if_they_were_the_first(imported, file):
    store, later = imported(EDGES, NODES).store, ",age\n40,3\n41,4\n"
    for options in ({"like": store.path}, {"append": store.path}):
        with pytest.raises(PGCLError, match=r"no column 'customer'.*--id-column"):
            imported("source,target\n40,41\n", later, **options)
    with pytest.raises(PGCLError, match="no column 'customer'"):
        read_additions(InstanceIds(store), None, file(later), None, AS_NEW)
    assert imported("source,target\n40,41\n", later, like=store.path, id_column="1").store.num_nodes == 2
    counted = imported(EDGES, NODES.removeprefix("customer")).store
    assert imported("source,target\n40,41\n", later, like=counted.path).store.num_nodes == 2


def test_a_later_table_of_another_type_is_refused(shop, file):
    for kind, title, other in (("user", "sku", "item"), ("item", "user_id", "user")):
        with pytest.raises(PGCLError, match=f"'{title}' names the ids of '{other}'"):
            read_additions(shop, None, {kind: file(f"{title},size\n9,5\n")}, None, AS_NEW)


def test_a_sheet_states_its_type(shop):
    users = shop.of_type("user")
    rows = users.find(["1", "2"])
    sheet = blank_sheet(users, rows).set_column(1, "label", pa.array(["a", "b"]))
    assert sheet.column_names == ["id", "label", "type (yours)", "type"]
    assert labelled_type([sheet], shop) == "user"
    np.testing.assert_array_equal(read_labels(sheet, users).rows, rows)
    for read in (read_labels, read_ids):
        with pytest.raises(PGCLError, match="of the type 'user', and ids of 'item' are wanted"):
            read(sheet, shop.of_type("item"))
    with pytest.raises(PGCLError, match="types 'item' and 'user'"):
        labelled_type([sheet.set_column(3, "type", pa.array(["user", "item"]))], shop)
    assert labelled_type([sheet.set_column(3, "type", pa.array(["new", "used"]))], shop) == "item"


def test_a_numbered_list_without_a_header(imported, file):
    def listed(ids, text, **options):
        labels = read_labels(file(text), ids, listed_class="positive", min_classes=1, **options)
        return ids.take(labels.rows).to_pylist(), labels.class_names

    ids, numbered = InstanceIds(imported(EDGES, NODES).store), "3,19\n4,3\n5,21\n"
    with pytest.raises(PGCLError, match=r"row numbers and then ids.*--id-column 2"):
        listed(ids, numbered)
    assert listed(ids, numbered, id_column="2") == (["3", "19", "21"], ["positive"])
    assert listed(ids, "3,1\n4,0\n5,2\n") == (["3", "4", "5"], ["0", "1", "2"])
    named = InstanceIds(imported("source,target\nann,bob\nbob,cy\n").store)
    assert listed(named, "0,ann\n1,bob\n2,cy\n") == (["cy", "ann", "bob"], ["positive"])


@pytest.mark.parametrize(
    ("edges", "nodes"),
    [
        (None, ",age\n40,3\n41,4\n"),
        (None, "age\n3\n4\n"),
        (None, "id,node,age\n40,40,3\n"),
        (None, "customer,age\n40,3\n40,4\n"),
        (None, "customer;age\n40;1.014\n"),
        ("a,b,c\n1,2,3\n", None),
        ("src,from,to\n1,2,3\n", None),
    ],
)
def test_new_rows_are_advised_no_option_of_the_import(imported, file, edges, nodes):
    ids = InstanceIds(imported(EDGES, NODES).store)
    with pytest.raises(PGCLError) as refusal:
        read_additions(ids, edges and file(edges), nodes and file(nodes), None, AS_NEW)
    assert "--" not in str(refusal.value)
