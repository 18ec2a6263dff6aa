"""Which files of a text model are fetched. A list of names stands for the Hub, under its client's filter."""

import shutil

import pytest

from pgcl_dist.tables.text_model import TextModel

hub = pytest.importorskip("huggingface_hub")


def test_a_models_chat_template_is_fetched_and_its_code_is_not(tmp_path, monkeypatch):
    files = ["config.json", "model.safetensors", "chat_template.jinja", "modeling.py", "pytorch_model.bin"]
    snapshot = tmp_path / ("a" * 40)

    def download(name, allow_patterns, **_):
        snapshot.mkdir(exist_ok=True)
        for own in hub.utils.filter_repo_objects(files, allow_patterns=allow_patterns):
            (snapshot / own).touch()
        return str(snapshot)

    monkeypatch.setattr(hub, "snapshot_download", download)
    model = TextModel.named("maker/model")
    assert model.uses_prompts and {path.name for path in snapshot.iterdir()} == set(files[:3])
    shutil.rmtree(snapshot)  # as on another machine
    assert (model.folder(may_download=True) / "chat_template.jinja").is_file()
