import json

import pandas as pd
import pytest
import typer

import pgcl_dist
from pgcl_dist.cli import app, main

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture
def pgcl(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_takes_two_values_and_keeps_one(pgcl, name):
    options = [
        each for each in COMMANDS[name].params if each.param_type_name == "option" and not each.multiple
    ]
    assert options
    for option in options:
        flag = option.opts[0]
        for twice in (
            [f"{flag} {no}" for no in option.secondary_opts] if option.is_flag else [f"{flag} 1 {flag}=2"]
        ):
            code, _, err = pgcl(f"{name} {twice}")
            assert code == 2 and f"{flag} takes one value" in err


def test_every_repeated_file_is_read(pgcl, tmp_path):
    files = {
        "e1": "source,target\n" + "".join(f"n{i},n{i + 1}\n" for i in range(29)),
        "e2": "n0;n29\n",
        "n1": "id,size\n" + "".join(f"n{i},{i}\n" for i in range(29)),
        "n2": "size,id\n29,n29\n",
        "i1": "n3\n",
        "i2": "n1\n",
        "labels": "id,label\nn1,NA\nn3,EU\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    out = pgcl("import --edges e1 --edges e2 --nodes n1 --nodes n2 --out store --out store --json")[1]
    assert (json.loads(out)["num_nodes"], json.loads(out)["num_edges"]) == (30, 30)
    pgcl_dist.pretrain("data.name=store", "pretrain.steps=0", "tracking.enabled=false", out="run")

    predict = "predict run --labels labels --ids i1 --ids i2 --out out.csv"
    code, _, err = pgcl(predict)
    assert code == 2 and "--keep-label 'NA'" in err
    assert pgcl(f"{predict} --keep-label NA")[0] == 0
    assert pd.read_csv("out.csv", keep_default_na=False).to_numpy()[:, :2].tolist() == [
        ["n3", "EU"],
        ["n1", "NA"],
    ]
    assert "also an input" in pgcl("embed run --ids i1 --ids out.csv --out out.csv")[2]
    assert json.loads(pgcl("links run --pairs e1 --pairs e2 --out links.csv --json")[1])["num_rows"] == 30
