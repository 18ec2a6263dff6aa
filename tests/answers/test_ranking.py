from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import pgcl_dist
from pgcl_dist.learner.quality import average_precision, chance_precision
from tests.answers.conftest import CLASSES
from tests.answers.test_report import Page

WANTED = CLASSES[2]


def test_a_plain_list_of_positives_is_enough(site, shell):
    known = list(site.truth[site.truth == WANTED].index[5:8])
    Path("known.txt").write_text("\n".join(known))
    command = f"rank {site.encoder} --labels known.txt --top 20 --out next.csv --explain --report next.html"
    assert "not a probability" in shell.run(command)
    table = shell.read("next.csv")
    assert list(table) == [
        "id",
        "score",
        "rank",
        "name",
        "nearest_labelled",
        "deciding_views",
        "reasons",
        "neighbours",
    ]
    assert list(table["rank"]) == list(range(1, 21)) and table["score"].is_monotonic_decreasing
    found = [name.removeprefix("'") for name in table["id"]]
    assert not set(found) & set(known) and (site.truth[found] == WANTED).mean() > 0.9
    assert {part.split()[0] for part in table["nearest_labelled"][0].split("; ")} == set(known)
    assert list(pgcl_dist.rank(site.encoder, labels=known, top=20).to_pandas()["id"]) == found
    page = Page(Path("next.html"))
    assert found[0] in page.texts and not page.all("img")

    shell.run(command)
    table.assign(label=["positive", *[""] * 19]).to_csv("next.csv", index=False)
    assert "not overwritten" in shell.refused(command)
    more = pgcl_dist.rank(site.encoder, labels=[Path("known.txt"), Path("next.csv")]).to_pandas()
    assert len(more) == 120 - 4


def test_with_negatives_it_estimates_and_guides_the_hunt(site):
    result = pgcl_dist.rank(
        site.encoder, labels=site.labels(18), class_name=WANTED, ids=list(site.truth.index[:60])
    )
    estimate = result.to_dict()["estimate"]
    assert estimate["average_precision"] > 90 and estimate["base_rate"] == pytest.approx(100 / 3)
    assert (estimate["k"], estimate["num_held_out"], len(result.to_pandas())) == (6, 18, 42)
    picked = pgcl_dist.suggest(site.encoder, labels=site.labels(9), class_name=WANTED, budget=5).ids
    assert (site.truth[picked] == WANTED).sum() >= 4


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("rank {} --out out.csv", "--labels"),
        ("rank {} --labels labels.csv --out out.csv", "--class"),
        ("rank {} --labels labels.csv --class 'creme brulée' --out out.csv", "Did you mean"),
        ("rank {} --labels labels.csv --top 0 --out out.csv", "--top"),
        ("rank {} --labels labels.csv --target number --out out.csv", "predict --target number"),
        (
            "rank {} --labels labels.csv --class 'crème brûlée' --ids labels.csv --out out.csv",
            "nothing to rank",
        ),
        ("suggest {} --class a --out out.csv", "needs --labels"),
        ("suggest {} --check 5 --budget 5 --out out.csv", "neither"),
    ],
)
def test_a_wrong_option_is_named(site, shell, arguments, named):
    site.labels(3).to_csv("labels.csv", index=False)
    assert named in shell.refused(arguments.format(site.encoder))


@given(st.integers(0, 1000), st.integers(2, 30))
def test_average_precision_is_the_usual_one(seed, size):
    generator = np.random.default_rng(seed)
    is_positive, scores = np.append(True, generator.random(size) < 0.3), generator.random(size + 1)
    assert average_precision(is_positive, scores) == pytest.approx(
        100 * average_precision_score(is_positive, scores)
    )


def test_chance_is_the_mean_over_all_orders():
    orders = pd.Series(range(2**6)).map(lambda bits: np.array([bits >> i & 1 for i in range(6)], bool))
    found = [average_precision(order, -np.arange(6)) for order in orders if order.sum() == 2]
    assert chance_precision(2, 6) == pytest.approx(np.mean(found))


def test_a_column_of_ones_and_blanks_is_a_list_of_positives(site):
    flags = pd.DataFrame({"id": ["n11", "n14", "n12"], "spam": [1, 1, None]})
    ranking = pgcl_dist.rank(site.encoder, labels=flags, target="multi-label", top=10)
    assert (site.truth[ranking.to_pandas()["id"]] == WANTED).mean() > 0.8
    scorer = ranking.predictions.scorer
    rows, in_sample = scorer.replaced[0], replace(scorer, replaced=None)
    assert scorer(rows).softmax(1)[:, 0].mean() > in_sample(rows).softmax(1)[:, 0].mean()


def test_a_saved_prompt_ranks_by_its_probability(site, tmp_path):
    pgcl_dist.predict(site.encoder, labels=site.labels(30), save_prompt=tmp_path / "prompt")
    expected = pgcl_dist.predict(site.encoder, prompt=tmp_path / "prompt", probabilities=True).to_pandas()
    table = pgcl_dist.rank(site.encoder, prompt=tmp_path / "prompt", class_name=WANTED).to_pandas()
    np.testing.assert_allclose(
        table["score"], expected.set_index("id")[f"p_{WANTED}"][table["id"]], atol=1e-4
    )
    assert table["score"].is_monotonic_decreasing and len(table) == 120


def test_next_week_the_saved_prompt_gives_the_same_list_and_ranks_newcomers(site, shell):
    known = list(site.truth[site.truth == WANTED].index[5:8])
    first = pgcl_dist.rank(site.encoder, labels=known, save_prompt="prompt").to_pandas()
    again = pgcl_dist.rank(site.encoder, prompt="prompt", ids=list(first["id"])).to_pandas()
    pd.testing.assert_frame_equal(again, first, atol=2e-6)

    new = {
        "new_nodes": site.nodes.iloc[[12, 11]].assign(id=["other", "wanted"]),
        "new_edges": [["other", "n15"], ["wanted", "n14"]],
    }
    late = pgcl_dist.rank(site.encoder, prompt="prompt", explain=True, **new)
    assert list(late.to_pandas()["id"]) == ["wanted", "other"] and late.to_dict()["new"]["nodes"] == 2
    assert late.to_pandas()["neighbours"][0] == "n14"
    from_labels = pgcl_dist.rank(site.encoder, labels=known, **new).to_pandas()
    assert list(from_labels["score"]) == pytest.approx(list(late.to_pandas()["score"]), abs=2e-6)

    assert "pgcl rank --prompt" in shell.refused(f"predict {site.encoder} --prompt prompt --out out.csv")
    assert "look for 'positive'" in shell.refused(
        f"rank {site.encoder} --prompt prompt --class b --out out.csv"
    )
