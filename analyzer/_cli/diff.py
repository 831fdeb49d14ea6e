"""The `diff` commands."""

import typer

commands = typer.Typer()
