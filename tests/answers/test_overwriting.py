import os
import shutil
from pathlib import Path

import pytest

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.answers.overwriting import Outputs
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.written import WRITTEN

COMMANDS = [
    "suggest",
    "predict --labels labels.csv",
    "rank --labels labels.csv --class =SUM(A1)",
    "links",
    "embed",
]


@pytest.fixture(autouse=True)
def labels_file(site, shell):
    site.labels().to_csv("labels.csv", index=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_half_filled_sheet_is_safe_from_every_command(site, shell, command):
    shell.run(f"suggest {site.encoder} --budget 6 --out sheet.csv")
    shell.fill_in("sheet.csv", lambda _: "typed", leave_blank=5)
    assert "--overwrite" in shell.refused(f"{command} {site.encoder} --out sheet.csv")


@pytest.mark.parametrize("out", ["labels.csv", "./sub/../labels.csv", "link.csv", "ids.csv"])
def test_an_input_is_safe_under_any_name(site, shell, out):
    Path("sub").mkdir()
    Path("link.csv").symlink_to("labels.csv")
    shell.run(f"predict {site.encoder} --labels labels.csv --out ids.csv")
    assert "also an input" in shell.refused(
        f"predict {site.encoder} --labels labels.csv --ids ids.csv --out {out} --overwrite"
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


@pytest.mark.parametrize(
    ("command", "content"),
    [(COMMANDS[2], "source,target,score\nn10,n11,0.5\n"), ("suggest", "id,label,confidence\nn10,a,0.5\n")],
)
def test_a_table_with_the_columns_of_a_result_is_replaced_only_on_request(site, shell, command, content):
    Path("mine.csv").write_text(content)
    assert "--overwrite" in shell.refused(f"{command} {site.encoder} --out mine.csv")
    for option in ("--overwrite", ""):  # from then on it is ours
        shell.run(f"{command} {site.encoder} --out mine.csv {option}")
        assert Path("mine.csv").read_text() != content


@pytest.mark.parametrize("given", ["'rounds/*.csv'", "'**/1.csv'", "rounds"])
def test_an_input_in_a_glob_or_a_folder_is_safe_though_we_wrote_it(site, shell, given):
    shell.run(f"predict {site.encoder} --labels labels.csv --out rounds/1.csv")
    for option in ("", "--overwrite"):
        refused = shell.refused(f"predict {site.encoder} --labels {given} --out rounds/1.csv {option}")
        assert "also an input" in refused


def test_the_store_and_a_saved_prompt_are_inputs(site, shell):
    shell.run(f"predict {site.encoder} --labels labels.csv --out out.csv --save-prompt prompt")
    assert "also an input" in shell.refused(
        f"predict {site.encoder} --prompt prompt --out out.csv --save-prompt prompt --overwrite"
    )
    assert "also an input" in shell.refused(f"embed {site.encoder} --out {site.store}/indptr.npy --overwrite")


@pytest.mark.parametrize(
    "inputs",
    [
        {"tables": [None, ["n1" * 200, Path("labels.csv"), Path("u.ids.csv")]]},
        {"typed_tables": [["movie=labels.csv", "user=u.*.csv"]]},
        {"typed_tables": [{"user": ["labels.csv", "u.ids.csv"]}]},
    ],
)
def test_each_file_of_a_repeated_or_typed_option_is_an_input(inputs):
    Path("u.ids.csv").write_text("id\n")
    with pytest.raises(PGCLError, match=r"u\.ids\.csv is also an input"):
        Outputs(overwrite=True, **inputs).matrix("u.npy")


def test_a_correction_typed_into_predictions_is_kept(site, shell):
    predict = f"predict {site.encoder} --labels labels.csv --out out.csv"
    shell.run(predict)
    written, stat = Path("out.csv").read_bytes(), Path("out.csv").stat()
    Path("out.csv").write_bytes(written.replace(b"SUM", b"MAX", 1))
    os.utime("out.csv", ns=(stat.st_atime_ns, stat.st_mtime_ns))  # neither size nor time gives it away
    assert "has changed" in shell.refused(predict)
    with pytest.raises(PGCLError, match="overwrite=True"):
        pgcl_dist.predict(site.encoder, labels="labels.csv", out="out.csv")
    pgcl_dist.predict(site.encoder, labels="labels.csv", out="out.csv", overwrite=True)
    assert Path("out.csv").read_bytes() == written
    assert sorted(path.name for path in Path().iterdir()) == ["labels.csv", "out.csv"]


def write(text, path="out.csv"):
    Outputs().table(path).write(lambda draft: draft.write_text(text))


def test_a_file_that_changes_during_the_work_is_kept():
    write("first")
    destination = Outputs().table("out.csv")

    def slow_work(draft):
        draft.write_text("second")
        Path("out.csv").write_text("typed")

    with pytest.raises(PGCLError, match="not overwritten"):
        destination.write(slow_work)
    assert Path("out.csv").read_text() == "typed"


def test_a_copy_and_a_file_whose_record_is_lost_are_kept(monkeypatch, tmp_path):
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
    for name in ("out.csv", "gone.csv"):
        write("first", name)
    shutil.copy("out.csv", "copy.csv")
    with pytest.raises(PGCLError, match="no record"):
        write("second", "copy.csv")

    Path("gone.csv").unlink()
    pgcl_dist.cache(prune=True)
    (note,) = (cache_root() / WRITTEN).iterdir()
    write("second")
    for lose in (lambda: note.write_text("{"), note.unlink):
        lose()
        with pytest.raises(PGCLError, match=r"no record.*--overwrite"):
            write("third")


def test_a_cache_that_cannot_be_written_does_not_cost_the_result(monkeypatch):
    monkeypatch.setenv("PGCL_CACHE", "labels.csv/cache")
    write("first")
    assert Path("out.csv").read_text() == "first"


def test_reports_prompts_and_matrices_follow_the_same_rule(site, shell):
    predict = f"predict {site.encoder} --labels labels.csv --out out.csv"
    with_both, embed = (
        f"{predict} --report page.html --save-prompt prompt",
        f"embed {site.encoder} --out v.npy",
    )
    for command in (with_both, embed) * 2:
        shell.run(command)
    for command, names in ((with_both, ["page.html", "prompt/prompt.json"]), (embed, ["v.npy", "v.ids.csv"])):
        for path in map(Path, names):
            path.write_bytes(path.read_bytes() + b"\n")
            assert f"{path} was not overwritten" in shell.refused(command)
            shell.run(f"{command} --overwrite")


def test_nothing_is_written_inside_a_saved_prompt(site, shell):
    predict = f"predict {site.encoder} --labels labels.csv"
    shell.run(f"{predict} --out out.csv --save-prompt prompt")
    Path("link").symlink_to("prompt")
    for place in (
        "--out prompt/out.csv",
        "--out link/sub/out.csv",
        "--out out.csv --report prompt/page.html",
        "--out out.csv --save-prompt prompt/inner",
    ):
        assert "inside the saved prompt" in shell.refused(f"{predict} {place} --overwrite")
    shell.run(f"{predict} --out out.csv --save-prompt prompt")

    shutil.copytree(site.encoder, "prompt/encoder")
    assert "would delete prompt/encoder" in shell.refused(f"{predict} --out out.csv --save-prompt prompt")
    Path("mine").mkdir()
    Path("mine/prompt.json").write_text("{}")
    shell.run(f"{predict} --out mine/out.csv")


def test_saving_a_prompt_never_removes_another_file(site, shell):
    predict = f"predict {site.encoder} --labels labels.csv --overwrite"
    shell.run(f"{predict} --out out.csv --save-prompt prompt")
    assert "prompt/out.csv" in shell.refused(f"{predict} --out prompt/out.csv --save-prompt prompt")
    assert "not a saved prompt" in shell.refused(f"{predict} --out out.csv --save-prompt .")
    for name in ("notes.txt", ".env"):
        Path("prompt", name).write_text("mine")
        assert name in shell.refused(f"{predict} --out out.csv --save-prompt prompt")
