"""What the guides promise about their answers. Each check runs in its page's folder, after the page."""

from pathlib import Path

import pgcl_dist
from tests.docs.pages import ANSWERS


def true_labels(reader):
    """They are a fair check only if no command has read them."""
    assert not [command for command in reader.said if ANSWERS in command]
    (path,) = reader.folder.rglob(ANSWERS)
    return reader.labels_in(path)


def versions(reader, name):
    """The table as each command wrote it, with the true labels beside it."""
    return [table.assign(truth=table["id"].map(true_labels(reader))) for table in reader.tables[name]]


def said_about(reader, name):
    return [said for command, said in reader.said.items() if f"--out {name}" in command]


def accuracy(table):
    return (table["label"] == table["truth"]).mean()


def tutorial(reader):
    first, second = versions(reader, "departments.csv")
    assert len(first) == 600 and accuracy(first) > 0.9
    assert "Estimated accuracy" in said_about(reader, "departments.csv")[0]
    assert accuracy(second[second["label"] != ""]) > accuracy(first)
    (later,) = versions(reader, "next_departments.csv")
    assert len(later) == 660 and accuracy(later) > 0.9 and accuracy(later[600:]) > 0.8
    assert len(reader.tables["also_bought.csv"][0]) == 1800
    assert Path("vectors.parquet").is_file() and Path("report.html").is_file()
    assert (reader.names["departments"] == true_labels(reader)[:600]).mean() > 0.9


def rank(reader):
    first, second = versions(reader, "to_check.csv")
    assert len(first) == 50 and (first["truth"] == "bad").mean() > 1 / 3
    assert (second["truth"] == "bad").mean() > 0.3
    said = said_about(reader, "to_check.csv")[1]
    assert "understates" in said and "do not help" not in said


def molecules(reader):
    (best,) = versions(reader, "to_assay.csv")
    assert (best["truth"] == "active").mean() > 0.5


def databases(reader):
    leaving = versions(reader, "leaving.csv")[0]
    assert len(leaving) == 50 and (leaving["truth"] == "left").mean() > 0.8
    assert (leaving["reasons"] != "").all() and leaving["reasons"].str.contains("delivery").mean() > 0.5


def text(reader):
    (topics, again), (parcels,) = versions(reader, "topics.csv"), versions(reader, "parcels.csv")
    assert accuracy(topics) > 0.9 and (parcels["truth"] == "delivery").all()
    assert accuracy(again) > 0.9 and "drawn at random" in said_about(reader, "topics.csv")[1]

    # The page's graph is slow to embed, so it also serves to check how descriptions and labels combine.
    def predicted(**options):
        return pgcl_dist.predict("model", **options).to_pandas()["label"]

    truth = topics.set_index("id")["truth"]
    one_class = predicted(classes="classes.csv", labels=truth[truth == "access"][:2], save_prompt="kept")
    assert (one_class == topics["truth"]).mean() > 0.85 and (predicted(prompt="kept") == one_class).all()

    misleading = {"billing": "logging in", "access": "invoices", "delivery": "parcels"}
    swapped = topics["truth"].replace({"billing": "access", "access": "billing"})
    assert (predicted(classes=misleading) == swapped).mean() > 0.8
    assert (predicted(classes=misleading, labels=truth[:18]) == topics["truth"]).mean() > 0.85

    for labels in (truth[:9], truth[truth != "billing"][:4]):
        best = pgcl_dist.rank("model", query="a refund", labels=labels, class_name="billing", top=10)
        assert (truth[best.to_pandas()["id"]] == "billing").all()


PROMISES = {check.__name__: check for check in (tutorial, rank, molecules, databases, text)}
