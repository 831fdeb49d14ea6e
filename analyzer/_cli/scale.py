"""The `scale` commands."""

import typer

commands = typer.Typer()
