"""The `shard` commands."""

import typer

commands = typer.Typer()
