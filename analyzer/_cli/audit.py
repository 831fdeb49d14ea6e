"""The `audit` commands."""

import typer

commands = typer.Typer()
