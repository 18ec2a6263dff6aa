"""Reasons and the best single column, on accounts whose labels follow from known causes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.learner.prompt import load_prompt
from pgcl_dist.views.feature_names import feature_names
from tests.runs import SMALL

COUNT, LABELLED = 300, 120
WORDS = ["apple", "river", "stone", "cloud", "paper", "green", "horse", "table", "night", "music"]
NUMBERS = ["age", "spend", "height"]


@dataclass(frozen=True)
class Accounts:
    """Bad ones are young, say `refund`, keep together, and are rated -10."""

    nodes: pd.DataFrame
    edges: pd.DataFrame
    truth: pd.Series
    store: object
    encoder: str

    def odds(self, prompt, nodes, edges):
        """The log odds of `bad` under a saved prompt, once the tables are changed."""
        store = pgcl_dist.import_tables(edges, nodes, like=self.store.path).store
        answers = pgcl_dist.predict(self.encoder, data=store, prompt=prompt).predictions
        scores = answers.scorer(answers.rows).numpy()
        return pd.Series(scores[:, 0] - scores[:, 1], answers.ids.take(answers.rows).to_pylist())


@pytest.fixture(scope="module")
def accounts(tmp_path_factory, private_folders):
    folder, generator = tmp_path_factory.mktemp("accounts"), np.random.default_rng(0)
    ids, is_bad = np.array([f"a{node}" for node in range(COUNT)]), generator.random(COUNT) < 0.3
    says = is_bad & (generator.random(COUNT) < 0.6)
    nodes = pd.DataFrame(
        {
            "id": ids,
            "age": (50 - 12 * is_bad + 8 * generator.normal(size=COUNT)).round(),
            "spend": generator.lognormal(3, 1.5, COUNT).round(1),
            "height": np.where(generator.random(COUNT) < 0.1, np.nan, generator.integers(150, 200, COUNT)),
            "joined": (np.datetime64("2020-01-01") + generator.integers(900, size=COUNT)).astype(str),
            "plan": generator.choice(["free", "plus", "team"], COUNT),
            "note": [" ".join([*generator.choice(WORDS, 5), *["refund"] * int(own)]) for own in says],
        }
    )
    sources = np.arange(COUNT).repeat(2)
    is_alike = generator.random(len(sources)) < 0.6
    targets = [
        generator.choice(np.flatnonzero((is_bad == is_bad[source]) | ~alike))
        for source, alike in zip(sources, is_alike, strict=True)
    ]
    rated = np.flatnonzero(is_bad & (generator.random(COUNT) < 0.5)).repeat(3)
    edges = pd.DataFrame(
        {
            "source": ids[np.append(sources, generator.integers(COUNT, size=len(rated)))],
            "target": ids[np.append(targets, rated)],
            "weight": np.append(generator.integers(1, 4, len(sources)), np.full(len(rated), -10)),
        }
    ).drop_duplicates(["source", "target"])
    edges = edges[edges["source"] != edges["target"]]
    store = pgcl_dist.import_tables(edges, nodes, text=["note"], directed=True, out=folder / "graph").store
    trained = pgcl_dist.pretrain(
        store, *SMALL, "pretrain.steps=5", "tracking.enabled=false", out=folder / "run"
    )
    return Accounts(nodes, edges, pd.Series(np.where(is_bad, "bad", "fine"), ids), store, trained.encoder)


@pytest.fixture(scope="module", params=[0, 64], ids=["head alone", "with trees"])
def explained(request, accounts, tmp_path_factory):
    """The saved prompt, and the unlabelled rows that it takes for bad."""
    prompt, labels = tmp_path_factory.mktemp("explained") / "prompt", accounts.truth[:LABELLED]
    result = pgcl_dist.predict(
        accounts.encoder, f"prompt.trees={request.param}", labels=labels, explain=True, save_prompt=prompt
    )
    table = result.to_pandas().set_index("id")
    assert (result.predictions.prompt.forest is not None) == bool(request.param)
    assert set(table["reasons"][labels.index]) == {"your label"}
    return prompt, table.drop(labels.index).query("label == 'bad'")


def test_features_go_back_to_the_users_values(accounts):
    store, names = accounts.store, feature_names(accounts.store)
    values = names.values(store.x[np.arange(COUNT)], np.arange(store.num_features))
    found = pd.DataFrame(values, columns=[column.title for column in names.columns])
    np.testing.assert_allclose(found[NUMBERS], accounts.nodes[NUMBERS], rtol=1e-4)
    assert list(found['note has "refund"']) == list(accounts.nodes["note"].str.contains("refund"))
    date = names.columns[list(found).index("joined")]
    assert [date.spell(value) for value in found["joined"]] == list(accounts.nodes["joined"])


def test_reasons_state_the_true_causes_with_true_values(accounts, explained):
    reasons, nodes = explained[1]["reasons"], accounts.nodes.set_index("id")
    ages = reasons.str.extract(r"(?:^|; )age = (\d+) \(usually (\d+)\)").dropna().astype(float)
    assert len(ages) > 10 and (ages[0] == nodes["age"][ages.index]).all()
    assert (ages[1] - nodes["age"].median()).abs().max() <= 1 and (ages[0] < ages[1]).all()
    says = reasons.str.contains('(?:^|; )note has "refund"')
    assert says.any() and nodes["note"][says.index[says]].str.contains("refund").all()
    counts = reasons.str.extract(r"(?:^|; )negative edges in = (\d+) \(usually 0\)")[0].dropna().astype(int)
    negative = accounts.edges.query("weight < 0")["target"].value_counts()
    assert (counts == negative[counts.index]).all()
    assert len(counts) > 5 or not load_prompt(explained[0]).forest


def test_removing_a_named_column_moves_the_score_more_than_removing_another(accounts, explained):
    prompt, table = explained
    nodes, before = accounts.nodes.set_index("id"), accounts.odds(prompt, accounts.nodes, accounts.edges)
    named = table["reasons"].str.extract(rf'(?:^|; )({"|".join(NUMBERS)}) = |(?:^|; )note has "(\w+)"')
    named = named[0].fillna(named[1]).dropna()
    generator, falls = np.random.default_rng(0), []
    others = {
        name: generator.choice(
            [each for each in (*NUMBERS, *nodes["note"][name].split()) if each not in table["reasons"][name]]
        )
        for name in named.index
    }
    for removed in (named, others):
        changed = nodes.copy()
        for name, reason in removed.items():
            if reason in NUMBERS:
                changed.loc[name, reason] = nodes[reason].median()
            else:
                changed.loc[name, "note"] = nodes["note"][name].replace(reason, "")
        falls.append((before - accounts.odds(prompt, changed.reset_index(), accounts.edges))[named.index])
    assert len(named) > 20 and (falls[0] > falls[1]).mean() > 0.8
    assert falls[0].mean() > 2 * falls[1].abs().mean()


def test_removing_a_named_neighbour_moves_the_score_more_than_removing_another(accounts, explained):
    prompt, table = explained
    edges, before = accounts.edges, accounts.odds(prompt, accounts.nodes, accounts.edges)
    pairs = [frozenset(pair) for pair in zip(edges["source"], edges["target"], strict=True)]
    positive = [pair for pair, weight in zip(pairs, edges["weight"], strict=True) if weight > 0]
    chosen, used = {}, set()
    for name, cell in table["neighbours"].items():
        named, own = re.findall(r"a\d+", cell), {other for pair in positive if name in pair for other in pair}
        assert set(named) <= own - {name}
        if named and (rest := sorted(own - {name, *named})) and not used & {name, named[0], rest[0]}:
            chosen[name] = named[0], rest[0]
            used |= {name, *chosen[name]}
    falls = []
    for side in (0, 1):
        cut = {frozenset([name, both[side]]) for name, both in chosen.items()}
        after = accounts.odds(prompt, accounts.nodes, edges[[pair not in cut for pair in pairs]])
        falls.append((before - after)[list(chosen)])
    assert len(chosen) > 10 and (falls[0] > falls[1]).mean() > 0.75 and falls[0].mean() > 0


def test_a_number_is_explained_by_its_column_which_also_does_best_alone(accounts):
    nodes = accounts.nodes.set_index("id")
    result = pgcl_dist.predict(accounts.encoder, labels=3 * nodes["age"][:60], target="number", explain=True)
    table, estimate = result.to_pandas().set_index("id")[60:], result.predictions.estimate
    is_far = (nodes["age"][60:] - nodes["age"].median()).abs() > 12
    assert table["reasons"][is_far].str.startswith("age = ").mean() > 0.8
    assert estimate.best_column.name == "age" and estimate.best_column.score < estimate.median_alone / 2


def test_each_of_several_labels_has_its_own_reasons_and_column(accounts):
    nodes = accounts.nodes.set_index("id")
    flags = pd.DataFrame({"old": nodes["age"] > 50, "paying": nodes["plan"] == "plus"}).astype(int)
    result = pgcl_dist.predict(
        accounts.encoder, labels=flags[:80].reset_index(), target="multi-label", explain=True
    )
    table = result.to_pandas().set_index("id")[80:]
    both = table["reasons"][flags[80:].all(axis=1) & table["labels"].str.contains("|", regex=False)]
    assert len(both) > 5 and both.str.contains("paying: plan = plus").mean() > 0.8
    assert both.str.contains(r"old: [^|]*age = ").mean() > 0.8
    assert result.predictions.estimate.best_column.score > 95


def test_the_best_column_is_found_and_its_choice_is_held_out(accounts):
    nodes = accounts.nodes.set_index("id")[:60]
    by_plan = pgcl_dist.predict(accounts.encoder, labels=nodes["plan"]).predictions
    assert "The best single column ('plan') would score 100%." in " ".join(by_plan.notes())
    young = (nodes["age"] < 40).map({True: "young", False: "old"})
    column = pgcl_dist.rank(accounts.encoder, labels=young, class_name="young").to_dict()["estimate"][
        "best_column"
    ]
    assert column == {"name": "age", "score": 100, "is_unanimous": True}
    # Among forty columns one always fits coin tosses by chance, and only holding it out shows that.
    tosses = (np.random.default_rng(seed).permutation(["heads", "tails"] * 15) for seed in range(4))
    results = (
        pgcl_dist.predict(accounts.encoder, labels=pd.Series(each, nodes.index[:30])) for each in tosses
    )
    assert np.mean([result.predictions.estimate.best_column.score for result in results]) < 62


def test_graphs_of_a_set_have_reasons_and_no_neighbours(set_encoder):
    labels = {graph: "ab"[graph % 2] for graph in range(24)}
    table = pgcl_dist.predict(set_encoder, labels=labels, explain=True).to_pandas()[24:]
    assert table["reasons"].str.contains(r"\(usually ").any() and not any(table["neighbours"])
