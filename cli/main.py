"""The entry point, and the one place where errors become exit codes."""

import sys
from collections.abc import Callable

import typer
from pydantic import ValidationError

import oodgate
from cli.calibrate import calibrate
from cli.compare import compare
from cli.compile import compile_bundle
from cli.demo.command import demo
from cli.evaluate import evaluate
from cli.export import export
from cli.groups import with_groups
from cli.inspect import inspect
from cli.log import log
from cli.mood import mood
from cli.openmibood import openmibood
from cli.prompt import prompt
from cli.recalibrate import recalibrate
from cli.replay import replay
from cli.score import score
from cli.serve import serve
from cli.terminal import complain
from cli.train import train
from cli.train_unet import train_unet
from oodgate.errors import OodgateError, SetupError, explain

BAD_SETUP, BAD_INPUT = 1, 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Try it": (demo,),
    "Get an ONNX model": (export, train, train_unet, prompt),
    "Make and measure a guard": (calibrate, recalibrate, inspect, evaluate, compare),
    "Use a guard": (score, serve, replay, log, compile_bundle),
    "Benchmarks": (openmibood,),
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        name = "compile" if command is compile_bundle else None
        app.command(name, rich_help_panel=panel)(with_groups(command))
app.add_typer(mood, name="mood", rich_help_panel="Benchmarks")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"oodgate {oodgate.__version__}")
        raise typer.Exit


@app.callback()
def _oodgate(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """An out-of-distribution guard for medical image classifiers. Not a medical device."""


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="oodgate")
    except (OodgateError, OSError, ValidationError) as error:
        complain(f"Error: {explain(error) if isinstance(error, ValidationError) else error}")
        sys.exit(BAD_SETUP if isinstance(error, SetupError | OSError) else BAD_INPUT)
