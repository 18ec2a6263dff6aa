import pytest

from pgcl_dist import PGCLError, load_config
from pgcl_dist.config import fields, flatten, with_defaults


def test_later_sources_win_key_by_key(tmp_path):
    path = tmp_path / "a=b.yaml"
    path.write_bytes(
        "\ufeffmodel:\r\n  backbone: gin\r\n  num_layers: 3\r\npretrain.steps: 5\r\ntask:\r\n".encode()
    )
    config = load_config(str(path), "model.num_layers=4", {"pretrain": {"learning_rate": "1e-4"}}, seed=7)
    assert (config.model.backbone, config.model.num_layers, config.seed) == ("gin", 4, 7)
    assert (config.pretrain.steps, config.pretrain.learning_rate) == (5, 1e-4)
    assert load_config(flatten(config)) == load_config(config.model_dump()) == config


@pytest.mark.parametrize("text", ["007", "no", "a: b", "[x", "1e3", "é #1"])
def test_names_stay_as_typed(text):
    config = load_config(f"data.name={text}", f"out={text}")
    assert config.data.name == config.out == text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.hiden_channels=3", "Did you mean 'model.hidden_channels'"),
        ("batch_size=3", "Did you mean 'pretrain.batch_size'"),
        ("modle.backbone=gin", "Did you mean 'model.backbone'"),
        ("model=gin", "is a section"),
        ("model.backbone=gat", "'gat' for model.backbone"),
        ("pretrain.temperature=.nan", "pretrain.temperature"),
        ("sampler.num_neighbors=[0]", "at least 1, or -1"),
        ("sampler.num_neighbors=[1", "not valid YAML"),
        ("missing.yaml", "no config file"),
    ],
)
def test_mistakes_are_named(setting, message):
    with pytest.raises(PGCLError, match=message):
        load_config(setting)


def test_defaults_follow_the_graph_and_never_mask_a_choice():
    graphs = with_defaults(load_config("task.val_shots=1"), 500, is_graph_set=True)
    assert (graphs.task.kind, graphs.task.shots, graphs.task.val_shots) == ("graph", 5, 1)
    small, large = (with_defaults(load_config(), size, is_graph_set=False) for size in (500, 10**7))
    assert (small.pretrain.batch_size, large.pretrain.batch_size, large.pretrain.steps) == (512, 1024, "auto")
    assert small.pretrain.steps == 100
    assert with_defaults(load_config("pretrain.batch_size=512"), 10**7, False).pretrain.batch_size == 512
    with pytest.raises(PGCLError, match="a single graph"):
        with_defaults(load_config("task.kind=graph"), 500, is_graph_set=False)


def test_every_setting_is_documented():
    assert [key for key, field in fields() if not field.description] == []
