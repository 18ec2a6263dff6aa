from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pgcl_dist
from tests.answers.conftest import CLASSES


@pytest.fixture(scope="module")
def tags(site):
    columns = {name: site.truth == name for name in CLASSES} | {"large": site.nodes["f0"].to_numpy() > 0}
    return pd.DataFrame(columns).astype(int).rename_axis("id")


@pytest.fixture(scope="module")
def prices(site):
    noise = np.random.default_rng(0).normal(0, 0.2, 120)
    return 1e9 + site.truth.map(dict(zip(CLASSES, [0, 3, 6], strict=True))) + noise


def assert_saved_and_served(site, result, skipped):
    expected = result.to_pandas().filter(regex="^(?!p_)")[skipped:].reset_index(drop=True)
    again = pgcl_dist.predict(site.encoder, prompt=result.prompt, ids=expected["id"]).to_pandas()
    assert_frame_equal(again, expected)
    served = mlflow.pyfunc.load_model(result.model).predict(expected[["id"]])
    assert_frame_equal(served, expected, check_dtype=False)


def test_several_labels(site, tags, tmp_path):
    options = {"save_prompt": tmp_path / "prompt", "report": tmp_path / "report.html", "log_model": "tags"}
    result = pgcl_dist.predict(
        site.encoder, labels=tags[:60].reset_index(), target="multi-label", probabilities=True, **options
    )
    table = result.to_pandas().set_index("id")
    assert list(table) == ["labels", *(f"p_{name}" for name in sorted(tags))]
    found = table["labels"].str.get_dummies("|")[list(tags)]
    assert (found[:60] == tags[:60]).all(axis=None) and (found[60:] == tags[60:]).mean().min() > 0.8
    assert result.predictions.estimate.average_precision > 90 > result.predictions.estimate.chance
    assert_saved_and_served(site, result, 60)

    model = pgcl_dist.PGCLMultiLabelClassifier(encoder=site.encoder).fit(
        tags.index[:60], tags[:60].assign(never=0)
    )
    assert list(model.classes_) == [*tags, "never"] and not model.predict()[:, -1].any()
    assert np.mean(model.predict(tags.index[60:])[:, :-1] == found[60:]) > 0.95


def test_a_number(site, prices, tmp_path):
    options = {"save_prompt": tmp_path / "prompt", "report": tmp_path / "report.html", "log_model": "prices"}
    result = pgcl_dist.predict(site.encoder, labels=prices[:50], target="number", **options)
    table, estimate = result.to_pandas().set_index("id"), result.predictions.estimate
    assert list(table) == ["value", "low", "high"] and (table[:50].sub(prices[:50], axis=0) == 0).all(
        axis=None
    )
    assert (table["value"] - prices)[50:].abs().mean() == pytest.approx(estimate.error, abs=0.15)
    assert estimate.error < estimate.median_alone / 3
    assert 0.65 < prices[50:].between(table["low"][50:], table["high"][50:]).mean() < 0.95
    assert_saved_and_served(site, result, 50)

    model = pgcl_dist.PGCLRegressor(encoder=site.encoder).fit(prices.index[:50], prices[:50])
    np.testing.assert_allclose(
        model.predict_interval(prices.index[50:]), table[["low", "high"]][50:], atol=1e-3, rtol=0
    )
    with pytest.raises(pgcl_dist.PGCLError, match="tuned with --target number"):
        pgcl_dist.predict(site.encoder, prompt=result.prompt, target="class")


def test_a_number_far_from_the_rest_is_named_and_left_out(site, prices, capsys):
    wrong = prices[:50].mask(np.arange(50) == 7, -9999)
    found = pgcl_dist.predict(site.encoder, labels=wrong, target="number").to_pandas()
    assert f"'{prices.index[7]}' (-9999)" in " ".join(capsys.readouterr().err.split())
    clean = pgcl_dist.predict(site.encoder, labels=wrong.drop(prices.index[7]), target="number").to_pandas()
    assert_frame_equal(found, clean)
    assert found["low"][7] < found["value"][7] < found["high"][7]


def test_a_long_tail_gets_intervals_in_proportion(site):
    values = site.truth.map(dict(zip(CLASSES, [1, 10, 1000], strict=True))) * np.random.default_rng(
        0
    ).lognormal(size=120)
    result = pgcl_dist.predict(site.encoder, labels=values[:19], target="number", explain=True)
    table = result.to_pandas()[19:]
    widths = (table["high"] - table["low"]).groupby(site.truth[19:].to_numpy()).median()
    assert "a factor of" in result.predictions.notes()[0]
    assert table["low"].min() >= 0 and widths[CLASSES[2]] > 10 * widths[CLASSES[0]]


def test_graphs_of_a_set(set_encoder):
    parity = np.arange(60) % 2
    assert (
        pgcl_dist.PGCLRegressor(encoder=set_encoder)
        .fit(range(24), parity[:24])
        .score(range(24, 60), parity[24:])
        > 0.4
    )
    model = pgcl_dist.PGCLMultiLabelClassifier(encoder=set_encoder).fit(range(16), [["even"], ["odd"]] * 8)
    assert np.mean(model.predict_proba(range(16, 60)).argmax(1) == parity[16:]) > 0.8


@pytest.mark.parametrize(
    ("content", "option", "named"),
    [
        ("id,label\nn10,a\nn10,b\n", "", "--target multi-label"),
        ("id,red,blue\nn10,1,0\nn11,0,1\n", "", "--target multi-label"),
        ("id,red,blue\nn10,1,0\nn11,0,1\nn12,l,1\n", "--target multi-label", "row 4: 'l' under 'red'"),
        ("id,red,blue\nn10,1,0\nn10,0,0\n", "--target multi-label", "both to have 'red'"),
        ("id,label\nn10,1.5\nn11,high\n", "--target number", "row 3: 'high' is not a number"),
        ("id,label\nn10,1.5\nn10,2\n", "--target number", "two labels"),
        ("id,label\nn10,1.5\nn11,2\n", "--target number", "5 labels or more"),
        ("id,label\nn10,1.5\nn11,2\n", "--target number --probabilities", "interval"),
        ("id,label\nn10,a\nn11,b\n", "--target multilabel", "Did you mean 'multi-label'"),
    ],
)
def test_labels_that_do_not_suit_the_target_are_named(site, shell, content, option, named):
    Path("labels.csv").write_text(content)
    assert named in shell.refused(f"predict {site.encoder} --labels labels.csv --out out.csv {option}")


@pytest.mark.parametrize(("labels", "named"), [("a|b a b", "multi-label"), ("0.5 1.7 2.2", "number")])
def test_classes_that_look_like_another_target_get_a_warning(site, capsys, labels, named):
    pgcl_dist.predict(site.encoder, labels=dict(zip(["n10", "n11", "n12"], labels.split(), strict=True)))
    assert f"--target {named}" in capsys.readouterr().err


@pytest.mark.parametrize("estimator", ["PGCLRegressor", "PGCLMultiLabelClassifier"])
def test_answers_cut_from_the_node_table_are_no_features(site, tags, prices, estimator):
    y = (prices.rename("price").to_frame() if estimator == "PGCLRegressor" else tags).reset_index(drop=True)
    nodes, settings = site.nodes.join(y), {"pretrain.steps": 0}
    model = getattr(pgcl_dist, estimator)(site.edges, nodes, settings=settings).fit(
        nodes["id"][:12], y[:12].squeeze()
    )
    assert model.prompt_.num_features == pgcl_dist.GraphStore(site.store).num_features


def test_a_table_of_several_labels_is_not_taken_for_a_result(site, shell):
    Path("tags.csv").write_text("id,labels\nn10,red|sale\n")
    assert "not overwritten" in shell.refused(f"suggest {site.encoder} --out tags.csv")
