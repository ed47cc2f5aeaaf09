"""The `sr-gym` command. Each subcommand is one function, which imports what it needs."""

from __future__ import annotations

import sys

import typer

app = typer.Typer(
    help="Successor-representation agents and the worlds to run them in.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

COMMANDS: list = []
for command in COMMANDS:
    app.command()(command)


def main() -> None:
    """Run the command line. Bad input ends in one line that names the cause."""
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        sys.exit(f"sr-gym: {error}")
