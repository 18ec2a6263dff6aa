from pathlib import Path

import pandas as pd
import pytest

from pgcl_dist.tables.class_table import read_class_texts


@pytest.mark.parametrize("command", ["predict {} --classes classes.csv", "rank {} --query spades"])
def test_without_a_text_model_it_says_how_to_add_one(site, shell, command):
    Path("classes.csv").write_text("label\ngarden\noffice\n")
    assert "--text-model" in shell.refused(f"{command.format(site.encoder)} --out out.csv")


@pytest.mark.parametrize(
    "content",
    [
        'label,description\na b,"x, y"\nc,\n',
        "\ufeffDescription;Label\r\nx, y;a b\r\n\r\n;c\r\n",
        "class\ttext\n a b \tx, y\nc\n",
        'a b,"x, y"\nc,c\n',
    ],
)
def test_class_tables_as_people_save_them(tmp_path, content):
    (tmp_path / "classes.csv").write_text(content, encoding="utf-8", newline="")
    assert read_class_texts(tmp_path / "classes.csv") == {"a b": "x, y", "c": "c"}
    assert read_class_texts(["a b", "c"]) == {"a b": "a b", "c": "c"}


def test_a_dict_or_a_series_goes_from_label_to_description():
    classes = {"billing": "invoices", "access": "logging in", 7: None}
    expected = {"billing": "invoices", "access": "logging in", "7": "7"}
    assert read_class_texts(classes) == read_class_texts(pd.Series(classes)) == expected
