"""Follows a page of the manual from top to bottom, as a reader would. CONTRIBUTING.md lists the rules."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import mlflow
from markdown_it import MarkdownIt

from tests.cluster.processes import quiet_environment
from tests.runs import REPOSITORY, wait_until

ANSWERS = "answers.csv"
FILL = re.compile(r"<!-- fill (\S+) from (\S+)( but one row)? -->")
BORROWED = re.compile(r"<!-- run the first block of (\S+) -->")
READY = re.compile("Ray runtime started|Uvicorn running on|The MLflow UI is at")
VARIES = re.compile(r"\b[0-9a-f]{8,}\b|[-+]?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?")  # hashes and numbers


def blocks(path):
    """The kind, the text and the line number of each block and of each sheet to fill in."""
    for token in MarkdownIt().parse(path.read_text(encoding="utf-8")):
        if token.type in ("fence", "code_block"):
            yield token.info.strip(), token.content, token.map[0] + 1
        elif token.type in ("html_block", "inline") and "<!-- fill" in token.content:
            yield "fill", token.content, token.map[0] + 1
        elif token.type == "html_block" and (other := BORROWED.match(token.content)):
            yield *next(blocks(REPOSITORY / other[1]))[:2], token.map[0] + 1


def commands(script):
    """A command takes as many lines as bash needs to complete it."""
    pending = ""
    for line in script.replace("\\\n", "").splitlines(keepends=True):
        pending += line
        if not subprocess.run(["bash", "-n"], input=pending, text=True, capture_output=True).stderr:
            if pending.strip() and not pending.lstrip().startswith("#"):
                yield pending.strip()
            pending = ""
    assert not pending, f"This command is not complete: {pending}"


def comparable(text):
    return re.sub(r"[\s─━]+", "", VARIES.sub("#", text))


class Reader:
    """Works in the current folder. `home` stands in for the reader's home folder."""

    def __init__(self, shell, capsys, home):
        self.shell, self.capsys, self.home = shell, capsys, home
        self.folder = Path.cwd()
        self.names = {"__name__": "__main__"}
        self.printed = None  # by the last sh or python block
        self.said = {}  # what each pgcl command printed
        self.tables = {}  # each version of each CSV file that --out named
        self._cleanup = ExitStack()

    def __enter__(self):
        for name in ("configs", "launch"):
            Path(name).symlink_to(REPOSITORY / name)
        environment = quiet_environment(self.home) | {"BROWSER": "true", "PYTHONUNBUFFERED": "1"}
        environment.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        environment["HF_HUB_OFFLINE"] = "1"
        # A page has to set these itself, as its reader does.
        for name in ("MLFLOW_TRACKING_URI", "PGCL_DATA", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN"):
            environment.pop(name, None)
        self._cleanup.enter_context(patch.dict(os.environ, environment, clear=True))
        self._cleanup.callback(mlflow.set_tracking_uri, None)
        self._cleanup.callback(mlflow.set_registry_uri, None)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def follow(self, path):
        for kind, text, line in blocks(path):
            try:
                self._block(kind, text)
            except Exception as error:
                error.add_note(f"In the block at {path.name}:{line}")
                raise

    def labels_in(self, path):
        table = self.shell.read(path)
        return table.set_index(table.columns[0])["label"]

    def _block(self, kind, text):
        match re.split("[ =]", kind):
            case ["sh"]:
                self.printed = "\n".join(map(self._command, commands(text)))
            case ["python"]:
                self.capsys.readouterr()
                exec(text, self.names)
                self.printed = "\n".join(self.capsys.readouterr())
            case ["text"]:
                assert self.printed is not None, "A text block shows the output of an earlier block."
                printed = comparable(self.printed)
                shown = [part for line in text.splitlines() for part in line.split("...")]
                missing = [part for part in shown if comparable(part) not in printed]
                assert not missing, f"The page shows {missing}, but the output was:\n{self.printed}"
            case ["csv", "output", name]:
                shown, found = set(text.splitlines()[0].split(",")), set(self.shell.read(name))
                assert shown <= found, f"{name} has no column {shown - found}, only {found}."
            case ["yaml" | "csv" | "json" | "text", "file", name]:
                Path(name).write_text(text, encoding="utf-8")
            case ["fill"]:
                sheets = FILL.findall(text)
                assert len(sheets) == text.count("<!-- fill"), f"Write it as {FILL.pattern}"
                for sheet, answers, but_one in sheets:
                    rows = self.shell.read(sheet)
                    typed = rows["id"][: -1 if but_one else None].map(self.labels_in(answers))
                    rows.assign(label=typed).to_csv(sheet, index=False)
            case _:
                raise AssertionError(f"A block of the kind {kind!r} cannot be run.")

    def _command(self, command):
        """Gives what the command printed."""
        lexer = shlex.shlex(command.partition("<<")[0], posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        tokens = list(lexer)
        is_simple = not any(token and set(token) <= set(lexer.punctuation_chars) for token in tokens)
        match tokens:
            case [*_, "&"]:
                return self._serve(command)
            case ["pgcl", *_] if is_simple:
                return self._pgcl(command)
            case ["cd", *_] if is_simple:
                os.chdir(_words(command)[1])
            case ["export", *_]:
                os.environ.update(word.split("=", 1) for word in _words(command)[1:])
            case ["ray", "stop", *_]:
                raise AssertionError("That would end every Ray on this machine. Use `ray start --block &`.")
            # These three make, enter and test the environment that this test is running in.
            case ["make", "install" | "test" as target]:
                assert re.search(
                    rf"^[^#\n]*\bmake {target}(?![\w-])", (REPOSITORY / ".ci/run").read_text(), re.M
                )
            case ["source", ".venv/bin/activate"]:
                assert "VENV ?= .venv\n" in (REPOSITORY / "Makefile").read_text()
            case ["make", target]:
                installed = f"--assume-old=install BIN={shlex.quote(str(Path(sys.executable).parent))}"
                return self._bash(f"make --file={shlex.quote(str(REPOSITORY))}/Makefile {installed} {target}")
            case _:
                return self._bash(command)
        return ""

    def _pgcl(self, command):
        words = _words(command)[1:]
        with self._without_answers(command):
            self.shell.run(shlex.join(words))
        if "--out" in words and (out := Path(words[words.index("--out") + 1])).suffix == ".csv":
            self.tables.setdefault(out.name, []).append(self.shell.read(out))
        self.said[command] = self.shell.err + self.shell.out
        return self.said[command]

    @contextmanager
    def _without_answers(self, command):
        """An example's true answers are out of reach of every command that does not name them."""
        with ExitStack() as stack:
            for number, path in enumerate([] if ANSWERS in command else list(self.folder.rglob(ANSWERS))):
                stack.callback(shutil.move, shutil.move(path, self.home / f"answers-{number}"), path)
            yield

    def _bash(self, command):
        process, log = self._start(command)
        assert process.wait(timeout=600) == 0, f"{command}\n{log.read_text()}"
        return log.read_text()

    def _serve(self, command):
        """Like a reader, it goes on once the server says that it is up."""
        process, log = self._start(command + "\nwait $!")
        wait_until(lambda: process.poll() is not None or READY.search(log.read_text(errors="replace")))
        assert process.poll() is None, f"{command}\n{log.read_text()}"
        return log.read_text()

    def _start(self, command):
        """The command has a process group of its own, which ends with the page."""
        log = self.home / f"{len(list(self.home.glob('*.log')))}.log"
        with log.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(["bash", "-eo", "pipefail", "-c", command], process_group=0, **streams)
        self._cleanup.callback(_end_group, process)
        return process, log


def _words(command):
    """With variables and patterns expanded by bash."""
    printed = subprocess.check_output(["bash", "-uc", f"printf '%s\\0' {command}"], text=True)
    return printed.split("\0")[:-1]


def _end_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
