"""Answers as of a time, and for rows that have times of their own."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pgcl_dist
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.learner.fitting import Learner
from tests.event_graphs import Shop, day, pretrained

SHOP, NOW = Shop.drawn(), day(150)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return SHOP.encoder(tmp_path_factory.mktemp("shop"))


def undated(now):
    return SHOP.labels(now)[:40].drop(columns="time")


def answers_as_of(encoder, now, later_labels):
    """Every kind of answer."""
    asked, dated = SHOP.labels(now), pd.concat([SHOP.labels(now - 60, now - 35), later_labels])
    at = {"as_of": day(now), "type": "customer"}
    results = [
        pgcl_dist.predict(encoder, labels=undated(now), probabilities=True, **at),
        pgcl_dist.embed(encoder, **at),
        pgcl_dist.suggest(encoder, labels=undated(now), budget=5, **at),
        pgcl_dist.links(encoder, top=3, as_of=day(now)),
        pgcl_dist.predict(encoder, labels=dated, ids=asked[["id", "time"]], probabilities=True),
        pgcl_dist.rank(encoder, labels=dated.query("label == 'leaves'"), ids=asked["id"], **at),
    ]
    return [result.to_pandas() for result in results], [results[n].to_dict()["estimate"] for n in (0, 4)]


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_changing_rows_after_a_time_changes_no_answer_as_of_it(encoder, tmp_path, monkeypatch, seed):
    now = int(np.random.default_rng(seed).integers(110, 170))
    tables, estimates = answers_as_of(encoder, now, SHOP.labels(now + 5))
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    changed = SHOP.with_another_future(day(now), seed)
    found = answers_as_of(changed.encoder(tmp_path), now, changed.labels(now).assign(label="leaves"))
    for table, other in zip(tables, found[0], strict=True):
        pd.testing.assert_frame_equal(table, other, check_exact=True)
    assert estimates == found[1] and all(estimates)


def test_a_label_that_a_later_cell_gives_away_is_not_read_from_it(encoder):
    """Nothing before day 60 tells whose account will be closed from day 120 on."""
    known = SHOP.customers.query("created_at < @day(60) and not closed_at < @day(120)").set_index("id")
    y = known["closed_at"].notna().astype(int)

    def auc(labels, **more):
        ids = list(y.index[1::2])
        found = pgcl_dist.predict(
            encoder, labels=labels, ids=ids, type="customer", probabilities=True, **more
        )
        return roc_auc_score(y[ids], found.to_pandas()["p_1"])

    dated = y[::2].reset_index(name="label").assign(time=day(59))
    assert auc(y[::2]) > 0.95
    assert max(auc(y[::2], as_of=day(60)), auc(dated, as_of=day(60))) < 0.75


def test_rows_with_their_own_times_are_learnt_and_answered(encoder, shell):
    SHOP.labels(60, 90, 120).to_csv("labels.csv", index=False)
    (truth := SHOP.labels(150, 165))[["id", "time"]].to_csv("ids.csv", index=False)
    shell.run(f"predict {encoder} --labels labels.csv --ids ids.csv --probabilities --explain --out a.csv")
    found = shell.read("a.csv")
    assert found[["id", "time"]].equals(shell.read("ids.csv"))
    assert roc_auc_score(truth["label"] == "leaves", found["p_leaves"]) > 0.8
    leaving = found.query("label == 'leaves'")["reasons"]
    assert leaving.str.contains("(?:days since the last|number) of edges with product").mean() > 0.8


def test_an_estimate_scores_later_labels_by_fits_on_earlier_ones(encoder, monkeypatch):
    fit_tasks, latest = Learner.fit_tasks, []

    def recording(learner, ids, y):
        latest.append(learner.bank.times[ids].max())
        return fit_tasks(learner, ids, y)

    monkeypatch.setattr(Learner, "fit_tasks", recording)
    found = pgcl_dist.predict(encoder, labels=SHOP.labels(60, 90, 120)).predictions.estimate
    assert latest == [day(number).timestamp() for number in (120, 90, 60)]
    assert found.num_held_out == len(SHOP.labels(90, 120))


@pytest.mark.parametrize("first_label", [1, 60], ids=["summaries alone", "with a graph"])
def test_a_saved_prompt_scores_next_week_once_its_rows_are_appended(
    encoder, tmp_path, monkeypatch, first_label
):
    so_far = Shop(SHOP.customers.query("created_at < @NOW"), SHOP.products, SHOP.orders.query("time < @NOW"))
    labels, own = SHOP.labels(first_label, 100), so_far.encoder(tmp_path)
    first = pgcl_dist.predict(own, labels=labels, save_prompt=tmp_path / "prompt", as_of=NOW).to_pandas()
    assert (tmp_path / "prompt" / "encoder").is_dir() == (first_label > 1)
    later = {"customer:product": SHOP.orders.query("time >= @NOW")}
    grown = pgcl_dist.import_tables(later, append=tmp_path / "shop", out=tmp_path / "grown").store
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    again, now = (
        pgcl_dist.predict(own, grown, prompt=tmp_path / "prompt", as_of=time).to_pandas()
        for time in (NOW, None)
    )
    pd.testing.assert_frame_equal(first, again, atol=2e-4)
    assert set(now["time"]) == {"2024-07-19"} and not now["confidence"].equals(first["confidence"])
    with pytest.raises(
        PGCLError, match="has read rows up to 2024-04-10, so it cannot answer as of 2024-04-10"
    ):
        pgcl_dist.predict(own, prompt=tmp_path / "prompt", as_of=day(100))


@pytest.mark.slow
def test_a_served_model_answers_as_the_prompt_from_labels_with_times_does(encoder):
    found = pgcl_dist.predict(encoder, labels=SHOP.labels(60, 90), log_model="churn")
    table = found.to_pandas()[::7].reset_index(drop=True)
    served = mlflow.pyfunc.load_model(found.model).predict(table[["id"]])
    pd.testing.assert_frame_equal(served, table, check_dtype=False, atol=2e-4)


def test_new_edges_reach_the_summaries(encoder):
    labels, ids = undated(169), list(SHOP.labels(169).query("label == 'leaves'")["id"][-8:])
    new = SHOP.orders[: 10 * len(ids)].assign(customer=ids * 10, time=day(199))
    before, after = (
        pgcl_dist.predict(
            encoder, labels=labels, ids=ids, type="customer", probabilities=True, new_edges=edges
        )
        for edges in (None, {"customer:product": new})
    )
    assert before.to_pandas()["p_leaves"].min() > after.to_pandas()["p_leaves"].max()


def test_an_encoder_of_the_past_serves_then_and_later(tmp_path, capsys):
    own = SHOP.encoder(tmp_path, "data.as_of=2024-04-10")
    assert load_encoder(own).seen_until == day(99).timestamp()
    sizes = [
        len(pgcl_dist.embed(own, type="customer", as_of=time).to_pandas())
        for time in (day(100), day(130), None)
    ]
    assert sizes == [len(SHOP.labels(number)) for number in (100, 130, 200)]
    assert "pre-trained" not in capsys.readouterr().err
    pgcl_dist.embed(own, type="customer", as_of=day(98))
    assert "The encoder has seen later rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.assign(time="soon"), {}, "row 1: 'soon' cannot be read as a time"),
        (lambda table: table.assign(time=table["time"].where(table.index != 3)), {}, "row 4 has no time"),
        (lambda table: table, {"as_of": day(60)}, "No label is from before 2024-03-01"),
        (lambda table: table, {"new_edges": {"customer:product": SHOP.orders}}, "pgcl import --append"),
        (lambda table: pd.concat([table, table.assign(label="stays")]), {}, "has two labels"),
        (
            lambda table: table.drop(columns="time"),
            {"as_of": "2020-01-01"},
            "no node of the type .customer. before 2020-01-01",
        ),
    ],
)
def test_mistakes_about_time_are_named(encoder, change, options, message):
    with pytest.raises(PGCLError, match=message):
        pgcl_dist.predict(encoder, labels=change(SHOP.labels(60)), **options)


def test_a_graph_without_times_has_no_past(site):
    with pytest.raises(PGCLError, match="needs a graph with times"):
        pgcl_dist.predict(site.encoder, labels=site.labels(), as_of="2024-01-01")


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """People write to a friend for a while, and then to another."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("chat")
    friends, source = random.integers(60, size=(3, 60)), random.integers(60, size=1500)
    messages = pd.DataFrame(
        {"source": source, "target": friends[np.arange(1500) // 500, source], "time": np.arange(1500.0)}
    )
    messages = messages.query("source != target").astype({"source": str, "target": str})
    return messages, pretrained(pgcl_dist.import_tables(messages, out=folder / "chat").store, folder / "run")


def test_the_next_links_are_those_of_late_and_are_the_best_of_all_pairs(chat):
    messages, own = chat
    found = pgcl_dist.links(own, top=4).to_pandas()
    latest = messages.groupby("source")["target"].last()
    assert (found.groupby("source")["target"].first()[latest.index] == latest).mean() > 0.9
    every = pd.merge(
        *(pd.Series(found["source"].unique(), name=end) for end in ("source", "target")), "cross"
    )
    scored = pgcl_dist.links(own, pairs=every.query("source != target")).to_pandas()
    best = scored.groupby("source", sort=False)["score"].nlargest(4)
    np.testing.assert_allclose(found["score"], best, atol=1e-3)


def test_future_links_are_scored_on_the_last_period_by_an_encoder_of_the_first(chat, capsys):
    metrics = pgcl_dist.evaluate(chat[1], "task.kind=link", "tracking.enabled=false").metrics
    assert "The encoder has seen later rows" in capsys.readouterr().err
    assert metrics["ap"] > 90 > metrics["without_times_ap"]
