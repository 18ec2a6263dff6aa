import os
import re
from pathlib import Path

from tests.runs import REPOSITORY


def test_the_tutorials_own_commands_do_what_it_says(shell):
    text = (REPOSITORY / "docs" / "tutorial.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", "").splitlines()
    for line in lines:
        program, arguments = line.split(maxsplit=1)
        if program == "cd":
            os.chdir(arguments)
            answers = shell.read("answers.csv").set_index("id")["label"]
            Path("answers.csv").rename("out of reach.csv")
            continue
        assert program == "pgcl"
        shell.run(arguments)
        if arguments.startswith("suggest"):
            shell.fill_in(arguments.split()[-1], answers.get, leave_blank=1)
        if "report.html" in arguments:
            first = shell.read("departments.csv")
            assert "Estimated accuracy" in shell.out

    def accuracy(table):
        return (table["label"] == table["id"].map(answers)).mean()

    assert len(first) == 600 and accuracy(first) > 0.9
    second = shell.read("departments.csv")
    assert accuracy(second[second["label"] != ""]) > accuracy(first)
    later = shell.read("next_departments.csv")
    assert len(later) == 660 and accuracy(later) > 0.9 and accuracy(later[600:]) > 0.8
    assert len(shell.read("also_bought.csv")) == 1800
    assert Path("vectors.parquet").is_file() and Path("report.html").is_file()

    Path("out of reach.csv").rename("answers.csv")
    names = {}
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], names)
    assert (names["departments"] == answers[:600]).mean() > 0.9


def test_the_example_leaves_a_used_folder_alone(shell):
    Path("shop").mkdir()
    Path("shop/products.csv").write_text("mine")
    assert "shop is in use" in shell.refused("example --out shop")
