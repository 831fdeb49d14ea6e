"""The cost of a program on a Dask cluster, beside its cost on one machine.

Usage: python -m benchmarks.scale [pir|program_desc]
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import psutil

from analyzer import Repository, ShardedRepository
from benchmarks import cluster, programs

COUNT = 1000
_CACHE = Path(__file__).parent.parent / ".cache" / "bench"
_QUERY = "SELECT kind, count(*) AS n FROM dead_ops JOIN ops USING (op_id) GROUP BY ALL"


def milliseconds_each(job: Callable[[], object], pids: list[int]) -> float:
    """CPU time of the processes, for each program."""

    def used() -> float:
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    before = used()
    job()
    return (used() - before) * 1000 / COUNT


def main(format: str = "pir") -> None:
    paths = programs.build(_CACHE / format, format, COUNT)
    here = [os.getpid()]
    with (
        tempfile.TemporaryDirectory() as scratch,
        cluster.scheduler(folder := Path(scratch)) as dask,
        dask.workers(2) as workers,
        Repository(folder / "one.duckdb") as one,
        Repository(folder / "merged.duckdb") as merged,
        ShardedRepository(folder / "many.duckdb", scheduler=dask.address) as many,
    ):
        everywhere = [*here, *dask.pids().values(), dask.client.run_on_scheduler(os.getpid)]
        jobs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
            "ingest": (lambda: one.ingest(paths, workers=1), lambda: many.ingest(paths)),
            "ingest, unchanged": (lambda: one.ingest(paths, workers=1), lambda: many.ingest(paths)),
            "audit": (one.audit, many.audit),
            "dead ops": (lambda: one.rows(_QUERY), lambda: many.rows(_QUERY)),
        }
        print(f"{'CPU ms a program':20}{'one machine':>12}{'cluster':>10}{'ratio':>7}{'client':>8}")
        for name, (local, sharded) in jobs.items():
            alone = milliseconds_each(local, here)
            client_before = sum(os.times()[:2])
            spread = milliseconds_each(sharded, everywhere)
            client = (sum(os.times()[:2]) - client_before) * 1000 / COUNT
            print(f"{name:20}{alone:12.2f}{spread:10.2f}{spread / alone:7.1f}{client:8.2f}")
        print(f"{'merge':20}{milliseconds_each(lambda: merged.merge(many.folder), here):12.2f}")
        print(f"{'export':20}{milliseconds_each(lambda: merged.export(folder / 'parquet'), here):12.2f}")
        shards = list(many.folder.glob("*.duckdb"))
        sizes = {"files": paths, f"{len(shards)} shards": shards, "Parquet": list((folder / "parquet").iterdir())}
        for name, files in sizes.items():
            print(f"{name}: {sum(file.stat().st_size for file in files) / COUNT / 1000:.1f} kB a program")
        print(f"ops: {one.rows('SELECT count(*) FROM ops').rows[0][0] / COUNT:.0f} a program")
        print(
            f"a worker's memory at the end: {max(psutil.Process(w.pid).memory_info().rss for w in workers) >> 20} MiB"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
