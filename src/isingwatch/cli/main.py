"""The `isingwatch` command."""

import io
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from isingwatch.cli.terminal import say
from isingwatch.errors import InputError

COMMANDS = ("watch", "demo", "fit", "simulate", "calibrate", "plan")
BAD_INPUT = 2

# Plain help, because loading Rich would take most of the time that `--help` is allowed.
app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"isingwatch {version('isingwatch')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Raise an alarm as soon as the network of dependencies between many signals changes."""


for _name in COMMANDS:
    if find_spec(f"isingwatch.cli.{_name}"):
        app.command(_name)(getattr(import_module(f"isingwatch.cli.{_name}"), _name))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An alarm must not be lost because the terminal cannot show a column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="isingwatch")
    except InputError as error:
        say(f"isingwatch: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        say(f"isingwatch: {error.filename or 'cannot write the output'}: {error.strerror or error}")
        sys.exit(BAD_INPUT)
