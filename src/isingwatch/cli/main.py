"""The `isingwatch` command."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from isingwatch.cli.calibrate import calibrate
from isingwatch.cli.config import with_config
from isingwatch.cli.demo import demo
from isingwatch.cli.failures import failing_in_one_line
from isingwatch.cli.fit import fit
from isingwatch.cli.looking_back import compare, segment
from isingwatch.cli.plan import plan
from isingwatch.cli.replaying import evaluate, score
from isingwatch.cli.rules import rules
from isingwatch.cli.simulate import simulate
from isingwatch.cli.telling import accept, exclude, status
from isingwatch.cli.watch import watch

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


_COMMANDS: list[Callable[..., None]] = [*map(with_config, (watch, score, evaluate, segment, compare))]
_COMMANDS += [status, accept, exclude, demo, fit, simulate, calibrate, plan, rules]
for _command in _COMMANDS:
    app.command(_command.__name__)(failing_in_one_line(_command))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An alarm must not be lost because the terminal cannot show a column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="isingwatch")
