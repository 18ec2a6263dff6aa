from functools import partial

import numpy as np
import pytest

from pgcl_dist.tables.label_tables import read_labels
from tests.tables.test_lists import ids  # noqa: F401 (a fixture)

read_several_labels, read_numbers = (partial(read_labels, target=own) for own in ("multi-label", "number"))


@pytest.mark.parametrize(
    "content",
    [
        "id,label\n007,red\n007,blue\n7,blue\nNA,\\N\nKöln,red\n",
        "007,red\n7,blue\nKöln,red\n007,blue\n007,red\nNA,NA\n",
        'id,name,tags\n007,x,blue|red\n7,y,blue\nNA,z,NA\nKöln,w,"red; red"\n',
        "\ufeffid;red;name;blue\r\n007;1;x;TRUE\r\n7;0;y;1.0\r\nNA;;z;\r\nKöln;yes;w;0\r\n",
    ],
)
def test_several_labels_in_any_layout(ids, file, content):  # noqa: F811
    labels = read_several_labels(file(content), ids)
    assert (labels.rows.tolist(), labels.blank_rows.tolist(), labels.class_names) == (
        [0, 1, 4],
        [2],
        ["blue", "red"],
    )
    assert labels.y.tolist() == [[1, 1], [1, 0], [0, 1]]


def test_a_blank_flag_is_unknown_and_a_list_is_complete(ids, file):  # noqa: F811
    wide, listed = file("id,a,b\n007,1,\n7,0,1\n", "wide.csv"), file("id,label\nNA,a\n")
    np.testing.assert_equal(read_several_labels(wide, ids, more=[listed]).y, [[1, np.nan], [0, 1], [1, 0]])


@pytest.mark.parametrize(
    "content",
    [
        "id,value\n007,1234.5\n7,-2\nNA,NA\n",
        "007,1234.5\n7,-2e0\n007,1234.50\n",
        "id;price\n007;1.234,50 €\n7;-2,0\nNA;\n",
        'id,name,label\n007,x,"1,234.5"\n7,y,\u22122\n',
    ],
)
def test_numbers_as_people_write_them(ids, file, content):  # noqa: F811
    labels = read_numbers(file(content), ids)
    assert (labels.rows.tolist(), labels.y.tolist()) == ([0, 1], [[1234.5], [-2]])
