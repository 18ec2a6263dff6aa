import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pgcl_dist
from pgcl_dist.answers import suggestion
from pgcl_dist.answers.suggestion import kernel_herding
from pgcl_dist.graph.from_pyg import store_from_pyg
from tests.graphs import community_graph
from tests.stand_in import bank_of


@given(st.integers(0, 1000), st.integers(1, 30))
def test_every_pick_brings_the_picks_nearest_to_the_rows(seed, size):
    generator = torch.Generator().manual_seed(seed)
    z = torch.nn.functional.normalize(torch.randn(size, 4, generator=generator, dtype=torch.float64))
    weights = torch.rand(size, generator=generator, dtype=torch.float64) + 0.01
    picks = kernel_herding(z @ z.T, weights, torch.zeros(size, dtype=torch.float64), 0, size)
    assert sorted(picks) == list(range(size))
    for count, pick in enumerate(picks):
        distances = ((z[picks[:count]].sum(0) + z) / (count + 1) - weights @ z / weights.sum()).norm(dim=1)
        assert distances[pick] <= distances[picks[count:]].min() + 1e-9


def test_as_many_suggestions_as_classes_find_every_class(site):
    sheet = pgcl_dist.suggest(site.encoder, budget=3).to_pandas()
    assert list(sheet) == ["id", "label", "name"] and sheet["label"].isna().all()
    assert site.truth[sheet["id"]].nunique() == 3
    assert list(sheet["name"]) == list(site.nodes.set_index("id")["name"][sheet["id"]])
    assert pgcl_dist.suggest(site.encoder, budget=10).ids[:3] == list(sheet["id"])


def test_labels_of_a_single_class_turn_it_to_the_others(site):
    known = site.truth[site.truth == site.truth.iloc[0]][:5]
    found = site.truth[pgcl_dist.suggest(site.encoder, budget=2, labels=known).ids]
    assert {*found, known.iloc[0]} == set(site.truth)


def test_it_keeps_to_unlabelled_ids_of_the_subset_across_samples(site, monkeypatch):
    monkeypatch.setattr(suggestion, "SAMPLE_ROWS", 16)
    monkeypatch.setattr(suggestion, "PICKS_PER_SAMPLE", 4)
    result = pgcl_dist.suggest(
        site.encoder, budget=500, labels=site.labels(15), ids=list(site.truth.index[:50])
    )
    assert sorted(result.ids) == sorted(site.truth.index[15:50])
    with pytest.raises(pgcl_dist.PGCLError, match="nothing to suggest"):
        pgcl_dist.suggest(site.encoder, labels=site.labels(15), ids=list(site.truth.index[:15]))


def test_a_sheet_of_awkward_text_survives_a_spreadsheet(site, shell):
    pd.DataFrame({"id": site.truth.index[:9]}).to_csv("odd.csv", index=False)
    shell.run(f"suggest {site.encoder} --budget 9 --ids odd.csv --out sheet.csv")
    assert "a spreadsheet would change ids such as" in shell.err
    cells = shell.read("sheet.csv").to_numpy().ravel()
    assert "'=1+1" in cells and not any(cell.startswith(("=", "@")) for cell in cells)
    shell.fill_in("sheet.csv", lambda cell: site.truth[cell.removeprefix("'")])
    shell.run(f"predict {site.encoder} --labels sheet.csv --out out.parquet")
    table = pd.read_parquet("out.parquet")
    assert list(table["id"]) == list(site.truth.index)
    assert list(table["label"][:9]) == list(site.truth[:9]) and (table["confidence"][:9] == 1).all()


def test_graphs_of_a_set_are_suggested_and_predicted(set_encoder):
    ids = pgcl_dist.suggest(set_encoder, budget=10).ids
    table = pgcl_dist.predict(set_encoder, labels={graph: int(graph) % 2 for graph in ids}).to_pandas()
    assert np.mean(table["label"].astype(int) == np.arange(60) % 2) > 0.8


def test_a_check_is_a_random_sample_that_alone_gives_the_figure(site, shell):
    site.labels(12).to_csv("first.csv", index=False)
    shell.run(f"suggest {site.encoder} --labels first.csv --check 15 --out check.csv")
    assert not set(shell.read("check.csv")["id"]) & set(site.truth.index[:12])
    shell.fill_in("check.csv", site.truth.get, leave_blank=2)
    shell.run(f"suggest {site.encoder} --labels first.csv --labels check.csv --budget 4 --out more.csv")
    shell.fill_in("more.csv", lambda cell: site.truth[cell.removeprefix("'")])
    command = f"predict {site.encoder} --labels first.csv --labels more.csv --out out.csv"
    assert "from 12 held-out labels" in shell.run(command)
    shown = shell.run(f"{command} --labels check.csv")
    assert "from 13 rows drawn at random" in shown and "The features alone" in shown and "Recall" in shown


def test_a_class_that_the_sample_misses_is_found(monkeypatch):
    monkeypatch.setattr(suggestion, "SAMPLE_ROWS", 64)
    data, rare = community_graph(3000), torch.arange(100, 106)
    data.x[rare] = 2 * torch.randn(24, generator=torch.Generator().manual_seed(0)) + 0.5 * data.x[rare]
    edges = data.edge_index[:, ~torch.isin(data.edge_index, rare).any(0)]
    data.edge_index = torch.hstack([edges, torch.combinations(rare).T])
    picks = suggestion.suggest_rows(bank_of(store_from_pyg(data, "rare")), 20, np.arange(3000))
    assert len(set(picks)) == 20 and np.isin(picks, rare).sum() == 1
