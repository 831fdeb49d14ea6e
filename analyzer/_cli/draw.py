"""The `draw` commands."""

import typer

commands = typer.Typer()
