"""The command line, one module for each command.

Commands import what they need when they run, so that `--help` answers at once.
"""

import sys

import typer

from pinncheck.cli import audit, bench, claims, remedy, report, train, verify
from pinncheck.errors import InputError

app = typer.Typer(
    help="Which claims about physics-informed neural networks are true.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (verify.verify, claims.claims, train.train, remedy.remedy, audit.audit, bench.bench):
    app.command()(command)
app.command()(report.report)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
