"""The `grad` commands."""

import typer

commands = typer.Typer()
