"""The `prune` commands."""

import typer

commands = typer.Typer()
