from pathlib import Path

import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.tables.class_table import read_class_texts
from tests.answers.test_how_to import follow
from tests.tables.test_text_model import cached_model  # noqa: F401 (a fixture)


def test_documents_with_no_labels(shell):
    (topics, _), (parcels, _), (again, said) = follow(shell, "Documents with no labels")
    assert (topics["label"] == topics["truth"]).mean() > 0.9 and (parcels["truth"] == "delivery").all()
    assert (again["label"] == again["truth"]).mean() > 0.9 and "drawn at random" in said

    truth = topics.set_index("id")["truth"]
    one_class = pgcl_dist.predict(
        "model", classes="classes.csv", labels=truth[truth == "access"][:2], save_prompt="prompt"
    )
    assert (one_class.to_pandas()["label"] == topics["truth"]).mean() > 0.85
    assert (
        pgcl_dist.predict("model", prompt="prompt").to_pandas()["label"] == one_class.to_pandas()["label"]
    ).all()

    misleading = {"billing": "logging in", "access": "invoices", "delivery": "parcels"}
    swapped = topics["truth"].replace({"billing": "access", "access": "billing"})
    assert (pgcl_dist.predict("model", classes=misleading).to_pandas()["label"] == swapped).mean() > 0.8
    moved = pgcl_dist.predict("model", classes=misleading, labels=truth[:18]).to_pandas()
    assert (moved["label"] == topics["truth"]).mean() > 0.85

    for labels in (truth[:9], truth[truth != "billing"][:4]):
        best = pgcl_dist.rank(
            "model", query="a refund", labels=labels, class_name="billing", top=10
        ).to_pandas()
        assert (truth[best["id"]] == "billing").all()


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
