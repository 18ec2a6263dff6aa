from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgcl_dist import PGCLError
from pgcl_dist.config import flatten, load_config, with_defaults
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.sweeps.search import Proposer, importances
from pgcl_dist.sweeps.space import DEFAULT_SPACES, checked_space
from tests.runs import REPOSITORY

HEADS = ["adaptive", "vectors", "linear"]


def sized(config):
    """All that checking a space reads of a graph."""
    return SimpleNamespace(
        num_instances=1000, fixed_size=1000, is_graph_set=config.task.kind == "graph", events=None
    )


def space_of(*sources, kind="node"):
    asked = load_config({"task.kind": kind}, *sources)
    config = with_defaults(asked, 1000, asked.task.kind == "graph")
    return checked_space(asked, config, sized(config)), config


def draws(space, config, count, seed=0, score=lambda values: 0.0):
    proposer, tried = Proposer(space.prompt, flatten(config), [seed]), []
    while len(tried) < count and (values := proposer.ask(len(tried), tried)) is not None:
        proposer.tell(len(tried), values, [score(values)], True)
        tried.append(values)
    return tried


@pytest.mark.parametrize("kind", ["node", "graph", "link"])
@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
def test_every_draw_from_a_default_space_suits_its_task(kind, seed):
    space, config = space_of(kind=kind)
    for values in draws(space, config, 2, seed):
        task_of(load_config(config, values), sized(config))
        assert not {"prompt.kind", "prompt.alpha"} & set(values)


@pytest.mark.parametrize("kind", ["node", "graph", "link"])
def test_the_committed_sweeps_are_valid(kind):
    space, config = space_of(REPOSITORY / f"configs/sweep/{kind}.yaml")
    assert config.task.kind == kind
    assert len(config.sweep.datasets) == {"node": 8, "graph": 4, "link": 3}[kind]
    assert space.prompt


def test_dotted_nested_and_command_line_keys_mean_the_same(tmp_path):
    path = tmp_path / "sweep.yaml"
    path.write_text("sweep:\n  space:\n    prompt:\n      learning_rate: {low: 1e-3, high: 1, log: true}\n")
    nested, config = space_of(path, "sweep.space.prompt.epochs=[20, 0]")
    dotted = {"prompt.learning_rate": {"low": 0.001, "high": 1.0, "log": True}, "prompt.epochs": [0, 20]}
    assert nested == space_of({"sweep.space": dotted})[0]
    assert load_config(config.model_dump(mode="json")) == config


def test_a_range_has_the_type_of_its_setting():
    ranges = {key: {"low": 1, "high": 3} for key in ("prompt.epochs", "prompt.temperature")}
    drawn = draws(*space_of({"sweep.space": ranges}), 8)
    assert {type(values["prompt.epochs"]) for values in drawn} == {int}
    assert any(values["prompt.temperature"] % 1 for values in drawn)


def test_a_key_that_is_set_stays_fixed_and_decides_conditions():
    space, config = space_of("prompt.kind=vectors")
    for values in draws(space, config, 3):
        assert "prompt.alpha" in values
        assert not {"prompt.kind", "prompt.components"} & set(values)
    listed, _ = space_of("prompt.epochs=5", "sweep.space.prompt.epochs=[1, 2]")
    assert (listed.prompt, listed.notes) == ({}, ["prompt.epochs is set, so it is not searched."])


def test_pretraining_keys_form_the_outer_level():
    space, _ = space_of("sweep.space.sampler.num_neighbors=[[5], [5, 5]]")
    assert (list(space.encoder), space.num_encoders) == (["sampler.num_neighbors"], 4)
    assert space.prompt == space_of()[0].prompt


def test_a_small_space_is_tried_once_through():
    grid = {"prompt.epochs": [0, 5, 10], "prompt.views": [["input"], ["input", "semantic"], None]}
    drawn = draws(*space_of({"sweep.space": grid}), 50)
    assert len(drawn) == len({str(values) for values in drawn}) == 9


def test_the_search_closes_in_on_the_setting_that_matters_and_names_it():
    ranges = {key: {"low": 0.01, "high": 1} for key in ("prompt.temperature", "prompt.restart")}
    space, config = space_of({"sweep.space": ranges})

    def score(values):
        return -abs(values["prompt.temperature"] - 0.8)

    drawn = draws(space, config, 40, score=score)
    assert sum(map(score, drawn[-20:])) / 20 > -0.2  # random draws average -0.34
    shares = importances(space.axes, [(values, score(values)) for values in drawn])
    assert shares["prompt.temperature"] > 0.8


def test_a_head_gets_the_credit_rather_than_the_settings_that_only_it_has():
    space, config = space_of({"sweep.space": {"prompt.kind": HEADS, **DEFAULT_SPACES["node"]}})
    scored = [(values, float(values["prompt.kind"] == "adaptive")) for values in draws(space, config, 25)]
    assert importances(space.axes, scored)["prompt.kind"] > 0.8
    assert importances(space.axes, scored[:1]) == importances(space.axes, [(v, 1.0) for v, _ in scored]) == {}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sweep.space.prompt.temprature=[1]", "Did you mean 'prompt.temperature'"),
        ("sweep.space.prompt.kind=[vectors, bogus]", "Bad value 'bogus' for prompt.kind"),
        ("sweep.space.prompt.temperature={low: 0, high: 1}", "greater than 0"),
        ("sweep.space.prompt.temperature={low: 2, high: 1}", "low below high"),
        ("sweep.space.prompt.restart={low: 0, high: 1, log: true}", "starts above 0"),
        ("sweep.space.prompt.epochs={low: 0.5, high: 3}", "valid integer"),
        ("sweep.space.prompt.center={low: 0, high: 1}", "takes no range"),
        ("sweep.space.prompt.epochs=5", "list of choices"),
        ("sweep.space.prompt.epochs=[]", "at least 1"),
        ("sweep.space.prompt.views=[[size]]", "no 'size' view"),
        ("sweep.space.task.seed=[1, 2]", "A sweep searches"),
        ("sweep.space.seed=[1, 2]", "A sweep searches"),
        ("sweep.space.seed={low: 1, high: 2}", "A sweep searches"),
        ("sweep.space.prompt=[1, 2]", "section"),
        ("sweep.space=3", "sweep.space"),
        ("sweep.space.prompt.epochs={choices: [1], when: {prompt.kind: [bogus]}}", "bogus"),
        ("sweep.space.prompt.epochs={choices: [1], when: {prompt.epochs: [1]}}", "not drawn before"),
        ("sweep.space.model.num_layers={choices: [1], when: {prompt.epochs: [10]}}", "not drawn before"),
        ("sweep.num_encoders=2", "needs a model"),
    ],
)
def test_a_bad_space_is_named(setting, message):
    with pytest.raises(PGCLError, match=message):
        space_of(setting)
