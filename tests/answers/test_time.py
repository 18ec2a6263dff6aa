"""Answers as of a time, and for rows that have times of their own."""

import shutil
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pgcl_dist
from pgcl_dist.answers.overwriting import prompt_to_write
from pgcl_dist.config import load_config
from pgcl_dist.encoder import stopping
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation import estimates
from pgcl_dist.graph.event_paths import last_mentioned
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.fitting import Learner
from pgcl_dist.tables.snapshots import snapshot
from pgcl_dist.tracking import model_logging
from pgcl_dist.tracking.served_model import _load_pyfunc
from pgcl_dist.workflows.arguments import open_graph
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
    tables, figures = answers_as_of(encoder, now, SHOP.labels(now + 5))
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    changed = SHOP.with_another_future(day(now), seed)
    found = answers_as_of(changed.encoder(tmp_path), now, changed.labels(now).assign(label="leaves"))
    for table, other in zip(tables, found[0], strict=True):
        pd.testing.assert_frame_equal(table, other, check_exact=True)
    assert figures == found[1] and all(figures)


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
    assert found["nearest_labelled"].str.match(r"c0-\d+ at 2024-0[34]-\d\d \(").all()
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


def test_the_score_of_a_held_out_period_depends_on_no_later_row(tmp_path, monkeypatch):
    hold_out, scores = estimates.hold_out, []

    def recording(*arguments):
        positions, folds = hold_out(*arguments)
        scores.append([fold.scores for fold in folds])
        return positions, folds

    monkeypatch.setattr(estimates, "hold_out", recording)
    is_later = SHOP.orders["time"] >= day(90)
    dearer = SHOP.orders.assign(price=SHOP.orders["price"].mask(is_later, 1e4))
    for name, shop in (("same", SHOP), ("dearer", replace(SHOP, orders=dearer))):
        pgcl_dist.predict(shop.encoder(tmp_path / name), labels=SHOP.labels(60, 90, 120))
    (of_120, of_90), (other_of_120, other_of_90) = scores
    assert of_90.equal(other_of_90) and not of_120.equal(other_of_120)


def test_an_estimate_may_start_from_a_single_label(encoder):
    labels = pd.concat([SHOP.labels(60)[:1], SHOP.labels(90)])
    assert pgcl_dist.predict(encoder, labels=labels).predictions.estimate.num_held_out == len(labels) - 1


def test_no_default_of_pre_training_follows_the_size_that_later_rows_give(tmp_path, monkeypatch):
    config = load_config({"data.name": str(SHOP.imported(tmp_path).path)})
    monkeypatch.setattr(GraphStore, "num_instances", 10**7)
    chosen = open_graph(config)[0].pretrain
    assert (chosen.steps, chosen.batch_size) == ("auto", load_config().pretrain.batch_size)


def test_a_stand_in_stops_by_its_own_loss_and_not_where_the_whole_graph_did(tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "most_steps", lambda nodes, batch_size: nodes // 8)
    own = SHOP.encoder(tmp_path, "pretrain.steps=auto")
    assert load_encoder(own).config.pretrain.steps == 18
    pgcl_dist.predict(own, labels=undated(50), type="customer", as_of=day(50), save_prompt=tmp_path / "kept")
    assert load_encoder(tmp_path / "kept" / "encoder").config.pretrain.steps == "auto"


@pytest.mark.parametrize("first_label", [1, 60], ids=["summaries alone", "with a graph"])
def test_a_saved_prompt_scores_next_week_once_its_rows_are_appended(
    encoder, tmp_path, monkeypatch, first_label
):
    so_far = Shop(SHOP.customers.query("created_at < @NOW"), SHOP.products, SHOP.orders.query("time < @NOW"))
    labels, own = SHOP.labels(first_label, 100), so_far.encoder(tmp_path)
    first = pgcl_dist.predict(own, labels=labels, save_prompt=tmp_path / "prompt", as_of=NOW).to_pandas()
    assert (tmp_path / "prompt" / "encoder").is_dir() == (first_label > 1)
    assert prompt_to_write(tmp_path / "prompt", []) == tmp_path / "prompt"  # it can be saved over
    later = {"customer:product": SHOP.orders.query("time >= @NOW")}
    grown = pgcl_dist.import_tables(later, append=tmp_path / "shop", out=tmp_path / "grown").store
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    again, now = (
        pgcl_dist.predict(own, grown, prompt=tmp_path / "prompt", as_of=time).to_pandas()
        for time in (NOW, None)
    )
    pd.testing.assert_frame_equal(first, again, atol=2e-4)
    assert set(now["time"]) == {"2024-07-19"} and not now["confidence"].equals(first["confidence"])
    with pytest.raises(PGCLError, match="tuned on rows up to 2024-04-10, so an answer as of 2024-04-10"):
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
        (
            lambda table: table.rename(columns={"time": "date"}),
            {},
            "'date' is ambiguous, as the graph has later data",
        ),
        (
            lambda table: pd.concat([table, SHOP.labels(90)]).rename(columns={"time": "created_at"}),
            {},
            "'created_at' is ambiguous, as an id is listed with several",
        ),
        (lambda table: table.rename(columns={"time": "snapshot_date"}), {}, "'snapshot_date' is ambiguous"),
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


@pytest.mark.parametrize("noted", [{"created_at": day(20)}, {"date": day(300)}])
def test_the_date_on_which_a_label_was_noted_is_passed_over(encoder, capsys, noted):
    plain, found = (
        pgcl_dist.predict(encoder, labels=undated(169).assign(**more)).to_pandas() for more in ({}, noted)
    )
    pd.testing.assert_frame_equal(plain, found)
    said = capsys.readouterr().err
    assert said.count("was ignored") == 1 and said.count("the labels have none") == 2


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """One order a day at nine, with dates written day first. Refunds are random."""
    random, folder, number = np.random.default_rng(0), tmp_path_factory.mktemp("orders"), np.arange(200)
    table = pd.DataFrame(
        {
            "id": [f"o{own}" for own in number],
            "date": day(number).strftime("%d/%m/%Y 09:00"),
            "refunded_at": day(number + 3).where(random.random(200) < 0.5),
            "amount": random.normal(size=200).round(2),
            "note": [
                " ".join(random.choice(["box", "was", "late", "red", "torn", "fine"], 12)) for _ in number
            ],
        }
    )
    edges = pd.DataFrame({"order": table["id"], "buyer": [f"{own % 5}@example.org" for own in number]})
    store = pgcl_dist.import_tables(
        {"order:buyer": edges}, {"order": table}, text="note", show="date", out=folder / "orders"
    ).store
    return table, store, pretrained(store, folder / "run")


def test_a_row_at_the_time_of_its_node_sees_its_columns_and_nothing_later(orders):
    table, _, own = orders
    rows = table[["id"]].assign(time=table["date"])

    def chances(y, **more):
        labels = rows.assign(label=y.astype(int))[:120]
        found = pgcl_dist.predict(own, labels=labels, ids=rows[120:], probabilities=True, **more)
        return found.to_pandas()["p_1"]

    is_refunded, is_dear = table["refunded_at"].notna(), table["amount"] > 0
    assert roc_auc_score(is_refunded[120:], chances(is_refunded)) < 0.7
    assert roc_auc_score(is_dear[120:], chances(is_dear)) > 0.95
    assert chances(is_dear, as_of=table["date"][120]).nunique() == 1


def test_a_sheet_that_shows_the_dates_of_its_nodes_reads_back_without_times(orders):
    sheet = pgcl_dist.suggest(orders[2], type="order", budget=6).to_pandas()
    assert "date (yours)" in sheet
    assert "time" not in pgcl_dist.predict(orders[2], labels=sheet.assign(label=["a", "b"] * 3)).to_pandas()


def test_a_cell_is_mentioned_until_its_day_is_over_but_a_node_from_its_time(orders):
    table, store, _ = orders
    refund = table["refunded_at"].max().timestamp()
    assert refund + 86_399 < last_mentioned(store) < refund + 86_400
    noon = day(50.5).timestamp()
    assert last_mentioned(snapshot(store, noon)) < noon


def test_a_model_is_served_with_the_earlier_graph_that_its_free_text_made(orders, tmp_path, monkeypatch):
    table, _, own = orders
    monkeypatch.setattr(model_logging, "log_model", lambda _, write, *rest: write(tmp_path / "bundle"))
    labels = table[["id"]].assign(time=day(np.arange(200) % 2 + 100), label=table["amount"] > 0)[:80]
    found = pgcl_dist.predict(own, labels=labels, log_model="dear").to_pandas()[-20:].reset_index(drop=True)
    assert (tmp_path / "bundle" / "past").is_dir() and not list(tmp_path.glob("bundle/**/text_*.parquet"))
    served = _load_pyfunc(str(tmp_path / "bundle")).predict(found[["id"]])
    pd.testing.assert_frame_equal(served, found, check_dtype=False, atol=2e-4)


def test_an_encoder_keeps_no_ids(orders):
    assert "@example.org" not in str(load_encoder(orders[2]).event_input)


def test_an_encoder_of_the_past_answers_from_its_logged_graph(orders, tmp_path, capsys):
    shutil.copytree(orders[1].path, tmp_path / "orders")
    tracked = "tracking.enabled=true", f"tracking.uri=sqlite:///{tmp_path}/mlflow.db"
    own = pretrained(
        pgcl_dist.GraphStore(tmp_path / "orders"), tmp_path / "run", "data.as_of=01/04/2024", *tracked
    )
    assert load_encoder(own).seen_until < day(91).timestamp()
    at_home = pgcl_dist.embed(own, type="order").to_pandas()
    shutil.rmtree(tmp_path / "orders")
    found = pgcl_dist.embed(own, *tracked, type="order").to_pandas()
    pd.testing.assert_frame_equal(at_home.sort_values("id"), found.sort_values("id"))
    said = capsys.readouterr().err
    assert "Reading the graph from MLflow" in said and "is not the graph" not in said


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


def test_pairs_without_times_are_scored_no_later_than_asked(chat):
    messages, own = chat
    pairs = messages[["source", "target"]][1200:1210]
    time = messages["time"].iloc[1200] + 0.5
    untimed, timed = (
        pgcl_dist.links(own, pairs=table, as_of=time).to_pandas()
        for table in (pairs, pairs.assign(time=time))
    )
    assert untimed["score"].equals(timed["score"])


def test_future_links_are_scored_on_the_last_period_by_an_encoder_of_the_first(chat, capsys):
    metrics = pgcl_dist.evaluate(chat[1], "task.kind=link", "tracking.enabled=false").metrics
    assert "The encoder has seen later rows" in capsys.readouterr().err
    assert metrics["ap"] > 90 > metrics["without_times_ap"]
