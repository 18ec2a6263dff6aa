from pathlib import Path

import pytest

from pgcl_dist import PGCLError
from pgcl_dist.answers.overwriting import matrix_to_write

COMMANDS = ["suggest", "predict --labels labels.csv", "links", "embed"]


@pytest.fixture(autouse=True)
def labels_file(site, shell):
    site.labels().to_csv("labels.csv", index=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_half_filled_sheet_is_safe_from_every_command(site, shell, command):
    shell.run(f"suggest {site.encoder} --budget 6 --out sheet.csv")
    shell.fill_in("sheet.csv", lambda _: "typed", leave_blank=5)
    assert "holds labels" in shell.refused(f"{command} {site.encoder} --out sheet.csv")


@pytest.mark.parametrize("out", ["labels.csv", "./sub/../labels.csv", "link.csv", "ids.csv"])
def test_an_input_is_safe_under_any_name(site, shell, out):
    Path("sub").mkdir()
    Path("link.csv").symlink_to("labels.csv")
    shell.run(f"predict {site.encoder} --labels labels.csv --out ids.csv")
    assert "also an input" in shell.refused(
        f"predict {site.encoder} --labels labels.csv --ids ids.csv --out {out}"
    )


@pytest.mark.parametrize(
    "content",
    [
        b"n10,a\nn11,b\n",
        b"id,label,name,my label\nn10,,x,typed here\n",
        b"id,label,confidence,checked\nn10,a,0.5,yes\n",
        "id,label\nn10,café\n".encode("cp1252"),
        "id,label\nn10,café\n".encode("utf-16"),
    ],
)
def test_a_table_that_a_person_made_or_added_to_is_kept(site, shell, content):
    Path("out.csv").write_bytes(content)
    assert "not overwritten" in shell.refused(f"suggest {site.encoder} --out out.csv")


@pytest.mark.parametrize("out", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_our_own_results_are_replaced(site, shell, out):
    Path(out).touch()
    for command in [*COMMANDS, "predict --labels labels.csv --probabilities", "suggest"]:
        before = Path(out).read_bytes()
        shell.run(f"{command} {site.encoder} --out {out}")
        assert Path(out).read_bytes() != before


def test_a_report_a_prompt_and_a_matrix_replace_only_their_own_kind(site, shell):
    predict = f"predict {site.encoder} --labels labels.csv"
    for _ in range(2):
        shell.run(f"{predict} --out out.csv --report report.html --save-prompt prompt")
        shell.run(f"embed {site.encoder} --out vectors.npy")
    assert "prompt/out.csv" in shell.refused(f"{predict} --out prompt/out.csv --save-prompt prompt")
    assert "not a saved prompt" in shell.refused(f"{predict} --out out.csv --save-prompt .")
    for name in ("mine.html", "features.npy", "prompt/notes.txt"):
        Path(name).write_text("mine")
    assert "mine.html" in shell.refused(f"{predict} --out out.csv --report mine.html")
    assert "notes.txt" in shell.refused(f"{predict} --out out.csv --save-prompt prompt")
    assert "features.npy" in shell.refused(f"embed {site.encoder} --out features.npy")


def test_each_file_of_a_repeated_option_is_an_input(site, shell):
    shell.run(f"embed {site.encoder} --out u.npy")
    with pytest.raises(PGCLError, match=r"u\.ids\.csv is also an input"):
        matrix_to_write("u.npy", [None, ["n1" * 200, Path("labels.csv"), "u.ids.csv"]])
