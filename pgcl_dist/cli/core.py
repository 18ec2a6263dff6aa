"""`pgcl run`, `pretrain`, `evaluate`, `info` and `ui`."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

import pgcl_dist
from pgcl_dist.cli.app import EncoderAddress, Json, Result, Settings, app, report
from pgcl_dist.console import console


@app.command()
def run(settings: Settings = None, as_json: Json = False) -> None:
    """Pre-train, then evaluate. With no arguments, on the embedded demo."""
    report(lambda: _with_table(pgcl_dist.run(*settings or ()), as_json), as_json)


@app.command()
def pretrain(settings: Settings = None, as_json: Json = False) -> None:
    """Pre-train an encoder without labels. The same command resumes an interrupted run."""
    report(lambda: pgcl_dist.pretrain(*settings or ()), as_json)


@app.command()
def evaluate(encoder: EncoderAddress, settings: Settings = None, as_json: Json = False) -> None:
    """Score a frozen encoder with a prompt, by default on its own graph and task."""
    report(lambda: _with_table(pgcl_dist.evaluate(encoder, *settings or ()), as_json), as_json)


@app.command()
def info(
    subject: Annotated[str | None, typer.Argument(metavar="[DATASET or ENCODER]")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Summarise a dataset or an encoder; with neither, the versions, devices and usable back ends."""
    report(lambda: pgcl_dist.info(subject, *settings or ()), as_json)


@app.command()
def ui(
    settings: Settings = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On loopback; 0 takes any free one.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    as_json: Json = False,
) -> None:
    """Open the MLflow UI on our store."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server ends with us
    with pgcl_dist.ui(*settings or (), port=port, browser=browser) as viewer, suppress(KeyboardInterrupt):
        report(lambda: viewer, as_json)
        sys.stdout.flush()
        viewer.wait()


def _with_table(result: Result, as_json: bool) -> Result:
    """The table's notes, such as a class that was left out, must not be lost under `--json`."""
    if as_json:
        console.print(result, crop=False)
    return result
