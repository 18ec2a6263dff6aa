"""The search's decisions, with its trials run one after another in this process."""

import numpy as np
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.config import load_config
from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.evaluation.episodes import final_episodes, search_episodes, search_pool
from pgcl_dist.evaluation.tasks import search_leak, task_of
from pgcl_dist.graph.edge_split import split_edges
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.storage.staging import StagedFolder
from pgcl_dist.sweeps.journal import Journal
from pgcl_dist.sweeps.plan import plan_sweeps
from pgcl_dist.sweeps.results import recipe
from pgcl_dist.sweeps.scoring import Progress
from pgcl_dist.sweeps.search import PromptSearch
from pgcl_dist.views.bank import Views


def plan_of(store, *settings):
    return plan_sweeps(load_config("sweep.num_tasks=10", *settings), store)[0]


def views_of(plan):
    x = np.array(plan.store.x)
    return Views(plan.store, Embeddings(x, x[:, ::-1].copy()))


def last_progress(config, objective, views, prompt):
    task = task_of(config, views.store)
    return list(objective.run(lambda split: task.evaluate(views, split, prompt, references=False)))[-1]


def search_of(plan, folder):
    journal = Journal(StagedFolder(str(folder), folder), plan.fresh_state(), plan.config.sweep.num_samples)
    journal.save()
    return PromptSearch(task_of(plan.config, plan.store), plan.space, plan.objective, journal, 0), journal


def finish(search, trial, views):
    search.finish(trial, last_progress(search.config, search.objective, views, search.arguments(trial)))


def test_stages_add_up_to_all_tasks_as_one_batch(dense_store):
    plan = plan_of(dense_store)
    views = views_of(plan)
    tasks = search_episodes(load_labels(dense_store), plan.config.task, range(10))
    whole = task_of(plan.config, dense_store).evaluate(views, tasks, None, references=False).metrics
    last = last_progress(plan.config, plan.objective, views, plan.config.prompt).curve[-1]
    assert plan.objective.splits.tasks_seen == [2, 4, 10]
    assert last == pytest.approx({name: whole[name] for name in last})


def test_trials_get_the_pool_and_nothing_that_the_winner_is_scored_on(dense_store):
    plan, labels = plan_of(dense_store), load_labels(dense_store)
    given = np.unique(
        np.concatenate([np.r_[s.train.flat, s.val.flat, s.scored] for s in plan.objective.splits.stages])
    )
    assert given.tolist() == search_pool(labels).tolist()
    assert plan.objective.splits.labels_read == len(given)
    assert not np.isin(final_episodes(labels, plan.config.task).scored, given).any()


def test_link_trials_get_the_validation_edges_only(dense_store):
    objective, val = plan_of(dense_store, "task.kind=link").objective, split_edges(dense_store, 0).val
    (split,) = objective.splits.stages
    edges = split.val
    assert split.test is None
    assert np.array_equal(edges.positive, val.positive) and np.array_equal(edges.negative, val.negative)
    assert (objective.metric, objective.splits.labels_read) == ("auc", val.positive.shape[1])


def test_a_default_that_was_still_running_is_run_again(dense_store, tmp_path):
    plan = plan_of(dense_store, "sweep.num_samples=3")
    views, (search, _) = views_of(plan), search_of(plan, tmp_path)
    search.next_trial()
    finish(search, search.next_trial(), views)
    search, journal = search_of(plan, tmp_path)
    while trial := search.next_trial():
        finish(search, trial, views)
    assert [(t.number, t.is_anchor, bool(t.values)) for t in journal.trials] == [
        (1, False, True),
        (0, True, False),
        (2, False, True),
    ]


def test_more_samples_go_on_as_if_they_had_been_asked_for_at_once(dense_store, tmp_path):
    def tried(folder, *budgets):
        folder.mkdir()
        for budget in budgets:
            search, journal = search_of(plan_of(dense_store, f"sweep.num_samples={budget}"), folder)
            while trial := search.next_trial():
                search.finish(trial, Progress([{"accuracy": trial.searched["prompt.temperature"]}] * 3))
        return [trial.values for trial in journal.trials]

    at_once = tried(tmp_path / "at once", 12)
    assert len(at_once) == 12
    assert tried(tmp_path / "grown", 9, 4, 12) == at_once


def test_settings_that_diverge_fail_their_own_trial_only(dense_store, tmp_path):
    space = {"prompt.temperature": [1e-300, 0.5]}
    plan = plan_of(dense_store, {"sweep.space": space}, "task.shots=2")  # one shot tunes nothing
    views, (search, journal) = views_of(plan), search_of(plan, tmp_path)
    while trial := search.next_trial():
        finish(search, trial, views)
    states = {trial.values.get("prompt.temperature"): trial.state for trial in journal.trials}
    assert states == {None: "complete", 0.5: "complete", 1e-300: "failed"}


def test_a_folder_of_another_sweep_is_left_alone(dense_store, tmp_path):
    search_of(plan_of(dense_store), tmp_path)
    search_of(plan_of(dense_store, "sweep.num_samples=70", "sweep.concurrency=3", "workers=2"), tmp_path)
    for change, named in [
        ("task.shots=2", r"task\.shots was 1"),
        ("sweep.metric=macro_f1", r"sweep\.metric was accuracy"),
        ("sweep.space.prompt.epochs=[1, 2]", r"sweep\.space\.prompt"),
    ]:
        with pytest.raises(PGCLError, match=named):
            search_of(plan_of(dense_store, change), tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "mine", "files that are not a sweep"),
        ("sweep.json", '{"format": "sweep", "format_ver', "truncated"),
        ("sweep.json", '{"format": "sweep", "format_version": 1}', "damaged"),
        ("sweep.json", '{"format": "sweep", "format_version": 99}', "newer"),
    ],
)
def test_a_foreign_or_damaged_folder_is_named(dense_store, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(PGCLError, match=message):
        search_of(plan_of(dense_store), tmp_path)
    assert (tmp_path / name).read_text() == content


def test_each_dataset_gets_its_own_trials(dense_store, sparse_store, tmp_path):
    tried = []
    for store in (dense_store, sparse_store):
        (tmp_path / store.name).mkdir()
        search, _ = search_of(plan_of(store), tmp_path / store.name)
        tried.append([search.next_trial().values for _ in range(3)])
    assert tried[0][0] == tried[1][0] == {}
    assert tried[0][1] != tried[1][1]


def test_a_sweep_of_the_users_own_space_is_not_taken_for_the_default_one(dense_store, tmp_path):
    (tmp_path / "dense").mkdir()
    search_of(plan_of(dense_store, "sweep.space.prompt.epochs=[1, 2]"), tmp_path / "dense")
    with pytest.raises(PGCLError, match=r"sweep\.space\.prompt"):
        search_of(plan_of(dense_store, {"out": tmp_path}), tmp_path / "dense")


def test_each_split_is_searched_on_its_own_validation_edges(dense_store):
    plans = plan_sweeps(load_config("task.kind=link", "sweep.splits=3", "out=somewhere"), dense_store)
    assert len({plan.out for plan in plans}) == 3
    for seed, plan in enumerate(plans):
        (split,) = plan.objective.splits.stages
        assert np.array_equal(split.val.positive, split_edges(dense_store, seed).val.positive)


def test_a_link_recipe_on_another_split_is_marked(dense_store, tmp_path):
    path = tmp_path / "best.yaml"
    path.write_text(recipe(plan_of(dense_store, "task.kind=link", "task.split_seed=2").config, 5, 20))
    assert search_leak(load_config(path)) is None
    assert "searched on split 2" in search_leak(load_config(path, "task.split_seed=0"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["sweep.shared=true"], "two or more"),
        (["sweep.splits=2"], "task.kind=link"),
        (["sweep.families={a: [Cora]}"], "two or more families"),
        (["sweep.shots={1: 5}"], "goes with sweep.families"),
    ],
)
def test_modes_that_do_not_fit_are_refused(dense_store, settings, message):
    with pytest.raises(PGCLError, match=message):
        plan_of(dense_store, *settings)
