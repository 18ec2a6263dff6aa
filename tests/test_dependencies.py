"""What needs the lower bounds in pyproject.toml. `make test-lowest` runs it at those versions."""

import re

import pyarrow.compute as pc
import pytest

import pgcl_dist
from pgcl_dist.cli import main

COMMANDS = "import pretrain run evaluate sweep suggest predict rank links embed cache info example"
PATHS_OF_THREE = {
    "path.csv": "source,target\n1,2\n2,3\n",
    "path.mtx": "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n",
    # Today's Gephi writes version 1.3.
    "path.gexf": """<?xml version="1.0" encoding="UTF-8"?>
        <gexf xmlns="http://gexf.net/1.3" version="1.3">
          <graph defaultedgetype="undirected">
            <nodes><node id="1"/><node id="2"/><node id="3"/></nodes>
            <edges><edge source="1" target="2"/><edge source="2" target="3"/></edges>
          </graph>
        </gexf>""",
}


def exit_code(arguments):
    with pytest.raises(SystemExit) as stopped:
        main(arguments.split())
    return stopped.value.code


@pytest.mark.parametrize("name", PATHS_OF_THREE)
def test_a_graph_file_is_read(name, tmp_path):
    (tmp_path / name).write_text(PATHS_OF_THREE[name])
    store = pgcl_dist.import_tables(tmp_path / name).store
    assert (store.num_nodes, store.num_edges) == (3, 2)


def test_a_molecule_that_does_not_parse_is_named_with_rdkits_reason(tmp_path):
    (tmp_path / "assay.csv").write_text("id,smiles\na,CCO\nb,C1CC\nc,CCN\n")
    with pytest.raises(pgcl_dist.PGCLError, match="unclosed ring"):
        pgcl_dist.import_tables(molecules=tmp_path / "assay.csv")
    assert pgcl_dist.import_tables(molecules=tmp_path / "assay.csv", drop_unknown=True).store.num_graphs == 2


def test_arrow_joins_a_letter_and_its_accent():
    """Words, labels and ids are compared in this form."""
    assert pc.utf8_normalize("e\u0301", "NFC").as_py() == "\u00e9"


def test_a_hidden_progress_bar_leaves_no_blank_line(tmp_path, capfd):
    (tmp_path / "assay.csv").write_text("id,smiles\na,CCO\nb,CCN\n")
    pgcl_dist.import_tables(molecules=tmp_path / "assay.csv")
    assert "" not in capfd.readouterr().err.splitlines()


@pytest.mark.parametrize("command", COMMANDS.split())
def test_a_command_has_its_help(command, capsys):
    assert exit_code(f"{command} --help") == 0
    assert re.search(rf"Usage: .* {command} ", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [("example", "--out"), ("import --edgs e.csv", "--edgs"), ("links model --top many", "--top")],
)
def test_a_mistake_in_the_arguments_is_named(arguments, named, capsys):
    assert exit_code(arguments) == 2
    assert named in capsys.readouterr().err
