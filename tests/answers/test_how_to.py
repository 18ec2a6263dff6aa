import os
import re

import pytest

from tests.runs import REPOSITORY


def follow(shell, title):
    """Runs a section's commands and fills in its sheets. Gives each answer, and what was said."""
    text = (
        (REPOSITORY / "docs" / "how-to.md")
        .read_text(encoding="utf-8")
        .split(f"## {title}")[1]
        .split("\n## ")[0]
    )
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", "").splitlines():
        program, arguments = line.split(maxsplit=1)
        if program == "cd":
            os.chdir(arguments)
            answers = shell.read("answers.csv").set_index("id")["label"]
            os.remove("answers.csv")  # noqa: PTH107
            continue
        shell.run(arguments + " tracking.enabled=false" * arguments.startswith("pretrain"))
        if arguments.startswith("suggest"):
            shell.fill_in(arguments.split()[-1], answers.get)
        elif arguments.startswith(("rank", "predict")):
            table = shell.read(arguments.split()[-1])
            yield table.assign(truth=table["id"].map(answers)), shell.out


def test_accounts_to_check(shell):
    (first, _), (second, said) = follow(shell, "Accounts to check")
    assert len(first) == 50 and (first["truth"] == "bad").mean() > 1 / 3
    assert (second["truth"] == "bad").mean() > 0.3 and "understates" in said and "do not help" not in said


def test_molecules_to_screen(shell):
    pytest.importorskip("rdkit")
    ((best, _),) = follow(shell, "Molecules to screen")
    assert (best["truth"] == "active").mean() > 0.5
