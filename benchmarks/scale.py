"""What programs cost on a Dask cluster of two one-thread workers, beside their cost on one machine."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from analyzer import Repository, ShardedRepository
from benchmarks import cluster

_QUERY = "SELECT kind, count(*) AS n FROM dead_ops JOIN ops USING (op_id) GROUP BY ALL"


def cpu_seconds(job: Callable[[], object], pids: list[int]) -> list[float]:
    """The CPU time that each of some processes takes, with the children that it has waited for, while the job runs."""

    def used() -> list[float]:
        return [sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids]

    before = used()
    job()
    return [after - start for after, start in zip(used(), before, strict=True)]


def comparisons(folder: Path, paths: list[Path]) -> Iterator[tuple[str, str, str]]:
    """Yields each piece of work, with its cost on the cluster and its cost on one machine."""
    here = [os.getpid()]
    with (
        cluster.scheduler(folder) as dask,
        dask.workers(2),
        Repository(folder / "one.duckdb") as one,
        Repository(folder / "merged.duckdb") as merged,
        ShardedRepository(folder / "many.duckdb", scheduler=dask.address) as many,
    ):
        everywhere = [*here, *dask.pids().values(), dask.client.run_on_scheduler(os.getpid)]
        jobs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
            "Ingest": (lambda: one.ingest(paths), lambda: many.ingest(paths)),
            "Ingest again": (lambda: one.ingest(paths), lambda: many.ingest(paths)),
            "Audit": (one.audit, many.audit),
            "Count dead ops by kind": (lambda: one.rows(_QUERY), lambda: many.rows(_QUERY)),
        }
        for name, (local, sharded) in jobs.items():
            (alone,), spread = cpu_seconds(local, here), cpu_seconds(sharded, everywhere)
            on_cluster = f"{sum(spread):.3g} s CPU, {spread[0]:.2g} in the command"
            yield f"{name}: on a cluster, against one machine", on_cluster, f"{alone:.3g} s CPU"
        yield "Merge the shards", f"{cpu_seconds(lambda: merged.merge(many.folder), here)[0]:.3g} s CPU", ""
        yield "Export", f"{cpu_seconds(lambda: merged.export(folder / 'parquet'), here)[0]:.3g} s CPU", ""
        for name, files in (
            ("shards", many.folder.glob("*.duckdb")),
            ("Parquet files", (folder / "parquet").iterdir()),
        ):
            yield f"Size of the {name}, against the programs' files", _megabytes(list(files)), _megabytes(paths)


def _megabytes(files: list[Path]) -> str:
    return f"{sum(file.stat().st_size for file in files) / 1e6:.3g} MB"
