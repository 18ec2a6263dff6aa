import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import binomtest, norm

import pgcl_dist
from pgcl_dist.encoder import embedding
from pgcl_dist.learner.quality import DESIGN_EFFECT, Z_95
from pgcl_dist.storage import arrays
from pgcl_dist.storage.checksums import record_checksums

OFF = "tracking.enabled=false"


def test_unequal_labels_with_blanks_give_every_node_a_label(site, shell):
    labels = site.labels(30)
    labels.loc[labels["label"] == labels["label"][0], "label"] = [labels["label"][0], *[""] * 9]
    labels.to_csv("labels.csv", index=False)
    result = shell.run(f"predict {site.encoder} --labels labels.csv --out out.parquet --json")
    table = pd.read_parquet("out.parquet")
    assert list(table) == ["id", "label", "confidence"] and list(table["id"]) == list(site.truth.index)
    assert np.mean(table["label"].to_numpy() == site.truth.to_numpy()) > 0.9
    assert table["confidence"].between(1 / 3, 1).all()
    assert (result["num_rows"], result["num_labels"], result["estimate"]["num_held_out"]) == (120, 21, 21)
    assert result["class_sizes"] == table["label"].value_counts().to_dict()


def test_the_stores_own_labels_are_never_read(site, tmp_path):
    store = shutil.copytree(site.store, tmp_path / "store")
    for path in store.glob("labels.*"):
        path.write_text("unreadable")
    record_checksums(store)
    for function in (pgcl_dist.predict, pgcl_dist.suggest):
        found = function(site.encoder, data=store, labels=site.labels()).to_pandas()
        assert_frame_equal(found, function(site.encoder, labels=site.labels()).to_pandas())


def test_the_estimate_is_held_out_and_needs_labels_enough(site):
    assert pgcl_dist.predict(site.encoder, labels=site.labels(6)).predictions.estimate is None
    assert pgcl_dist.predict(site.encoder, labels=site.labels(30)).predictions.estimate.accuracy > 90
    noise = site.labels(90).assign(label=np.random.default_rng(0).integers(3, size=90))
    estimate = pgcl_dist.predict(site.encoder, labels=noise).predictions.estimate
    assert estimate.low < 100 / 3 < estimate.high
    assert "do not help" in estimate.sentences()[2]
    estimate = pgcl_dist.predict(site.encoder, labels=noise.assign(drawn="at random")).predictions.estimate
    level = 2 * norm.cdf(Z_95 * DESIGN_EFFECT**0.5) - 1
    wilson = binomtest(round(estimate.accuracy * 0.9), 90).proportion_ci(level, method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx((100 * wilson.low, 100 * wilson.high), abs=0.01)


def test_it_abstains_below_a_confidence_and_keeps_given_labels(site):
    full = pgcl_dist.predict(site.encoder, labels=site.labels(3), probabilities=True).to_pandas()
    probabilities = full.filter(like="p_")
    assert list(probabilities.idxmax(axis=1)) == list("p_" + full["label"])
    assert list(probabilities.max(axis=1)) == list(full["confidence"])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-3)
    for threshold in (full["confidence"].sort_values().iloc[60], 1.0):
        table = pgcl_dist.predict(site.encoder, labels=site.labels(3), min_confidence=threshold).to_pandas()
        assert list(table["label"].isna()) == list(full["confidence"] < threshold)
        assert table["label"][:3].notna().all() and table["label"].isna().any()


def test_a_subset_and_small_chunks_change_no_row(site, monkeypatch):
    whole = pgcl_dist.predict(site.encoder, labels=site.labels()).to_pandas()
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 500)
    wanted = whole[::-3].reset_index(drop=True)
    part = pgcl_dist.predict(site.encoder, labels=site.labels(), ids=wanted["id"]).to_pandas()
    assert_frame_equal(part, wanted, atol=2e-4)


def test_predicting_again_embeds_nothing(site, monkeypatch):
    pgcl_dist.predict(site.encoder, labels=site.labels(6))
    monkeypatch.setattr(embedding, "compute_embeddings", lambda *_: pytest.fail("embedded again"))
    assert len(pgcl_dist.predict(site.encoder, labels=[site.labels(6), site.truth[6:12]]).predictions) == 120


def test_a_saved_prompt_needs_no_labels_now_or_next_month(site, shell):
    tuned = pgcl_dist.predict(site.encoder, labels=site.labels(), save_prompt="prompt").to_pandas()
    assert_frame_equal(pgcl_dist.predict(site.encoder, prompt="prompt").to_pandas()[15:], tuned[15:])

    # Other rows, in another order, with the columns reversed too.
    nodes = site.nodes[:9:-1].iloc[:, ::-1]
    pgcl_dist.import_tables(site.edges, nodes, like=site.encoder, drop_unknown=True, out="later")
    shell.run(f"predict {site.encoder} data.name=later --prompt prompt --out later.parquet")
    later = pd.read_parquet("later.parquet")
    assert list(later["id"]) == list(nodes["id"])
    assert np.mean(later["label"] == later["id"].map(site.truth)) > 0.9

    pgcl_dist.import_tables(site.edges, nodes, drop_unknown=True, out="unlike")
    assert "--like" in shell.refused(f"predict {site.encoder} data.name=unlike --prompt prompt --out x.csv")


def test_a_prompt_refuses_another_encoder_of_the_same_width(site, shell):
    pgcl_dist.predict(site.encoder, labels=site.labels(), save_prompt="prompt")
    shell.run(f"pretrain data.name={site.store} model.hidden_channels=16 pretrain.steps=0 out=other {OFF}")
    assert "another encoder" in shell.refused("predict other --prompt prompt --out out.csv")


def test_an_encoder_for_one_task_serves_the_other(site, shell):
    shell.run(f"pretrain data.name={site.store} pretrain.steps=0 task.kind=link out=link {OFF}")
    shell.run(f"pretrain data.name={site.store} pretrain.steps=0 prompt.refinement=2 out=node {OFF}")
    assert pgcl_dist.predict("link", labels=site.labels()).predictions.prompt.settings.task == "node"
    assert pgcl_dist.links("node", top=1).output.num_rows == 120


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"id,label\nn10,a\nn11,b\nghost,a\n", ["row 4", "'ghost'", "--drop-unknown"]),
        (b"id,label\nn10,a\nn11,b\nn10,b\n", ["row 4", "'n10'", "two labels"]),
        (b"id,label\nn10,a\nn11,a\nn12,\n", ["row 2", "'a'", "single class"]),
        (b"id,label\nn10,\nn11,\n", ["no labels"]),
        (b"id,colour,size\nn10,a,1\nn11,b,2\n", ["row 1", "ambiguous", "'colour'"]),
        (b"", ["empty"]),
        ("id,label\nn10,café\nn11,thé\n".encode("cp1252"), ["row 2", "--encoding"]),
    ],
)
def test_bad_labels_are_named_and_nothing_is_written(site, shell, content, named):
    Path("labels.csv").write_bytes(content)
    outputs = "--out out.csv --report report.html --save-prompt prompt"
    message = shell.refused(f"predict {site.encoder} --labels labels.csv {outputs}")
    assert all(part in message for part in ["labels.csv", *named]), message


def test_options_mend_what_was_refused(site, shell):
    Path("labels.csv").write_bytes("size,key,tea\n1,n10,café\n2,n11,thé\n3,ghost,thé\n".encode("cp1252"))
    Path("ids.txt").write_text("n11\nphantom\nspectre\n007\n")
    command = f"predict {site.encoder} --labels labels.csv --ids ids.txt --out out.csv"
    assert "ids.txt, row 2" in shell.refused(command) and "'phantom'" in shell.err
    shell.run(f"{command} --id-column key --label-column tea --encoding cp1252 --drop-unknown")
    assert "Dropped 1 row of the labels" in shell.err and "Dropped 2 rows of the id list" in shell.err
    table = shell.read("out.csv")
    assert list(table["id"]) == ["n11", "007"] and table["label"][0] == "thé"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("predict {} --out out.csv", "either --labels"),
        ("predict {} --labels labels.csv --prompt p --out out.csv", "either --labels"),
        ("predict {} --labels labels.csv --labels clash.csv --out out.csv", "clash.csv, row 2"),
        ("predict {} --labels missing.csv --out out.csv", "no file missing.csv"),
        ("predict {} --prompt missing --out out.csv", "not a prompt"),
        ("predict {} --labels labels.csv --out out.xlsx", "must end in"),
        ("predict {} --labels labels.csv --out labels.csv/out.csv", "cannot be written"),
        ("predict {} --labels labels.csv --out out.csv --min-confidence 80", "from 0 to 1"),
        ("predict {} --labels labels.csv --out out.csv --min-confidence nan", "from 0 to 1"),
        ("predict {} --labels labels.csv --out out.csv --report out.pdf", ".html"),
        ("predict {} --labels labels.csv --out out.csv --log-model a/b", "--log-model"),
        ("predict {} --labels labels.csv --out out.csv --log-model a tracking.enabled=false", "MLflow"),
        ("suggest {} --out s3://bucket/out.csv", "local paths"),
        ("suggest {} --budget 0 --out out.csv", "--budget"),
        ("suggest {} --budget 10001 --out out.csv", "10,000"),
        ("suggest {} --ids empty.csv --out out.csv", "empty"),
        ("links {} --top 0 --out out.csv", "--top"),
        ("links {} --top 1 --pairs labels.csv --out out.csv", "--pairs"),
        ("embed {} --view sideways --out out.csv", "--view"),
    ],
)
def test_a_wrong_option_is_named(site, shell, arguments, named):
    site.labels().to_csv("labels.csv", index=False)
    Path("clash.csv").write_text("id,label\nn10,other\n")
    Path("empty.csv").write_text("id\n")
    assert named in shell.refused(arguments.format(site.encoder))


def test_an_answer_names_its_nearest_labels_and_its_views(site):
    result = pgcl_dist.predict(site.encoder, labels=site.truth[10:19], explain=True, probabilities=True)
    table = result.to_pandas()
    nearest = table["nearest_labelled"].str.split(r" \(").str[0]
    assert np.mean(site.truth[nearest].to_numpy() == table["label"]) > 0.9 and (nearest != table["id"]).all()
    shares = table["deciding_views"].str.extractall(r"(\S+) (\d+)%")
    assert set(shares[0]) <= set(result.predictions.prompt.view_weights)
    assert pd.to_numeric(shares[1]).groupby(level=0).sum().between(30, 101).all()
