"""`make bench`, or `python -m benchmarks PART...` for some. It prints the rows of docs/reference/performance.md."""

import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import get_args

from benchmarks import awkward, programs
from benchmarks.history import compare as compare_history
from benchmarks.measuring import ROOT, Cost, after_start_up, whole_process
from benchmarks.patterns import compare as compare_patterns
from benchmarks.running import compare as compare_running
from benchmarks.views import QUESTIONS

INPUTS = ROOT / ".cache" / "bench"
OURS = ("-m", "benchmarks.with_opgraph")
LOAD_AND_SAVE = "import onnx, sys; onnx.save(onnx.load(sys.argv[1]), sys.argv[2])"


def row(work: str, ours: object, other: object, ratio: str, target: str) -> None:
    print(f"| {work} | {ours} | {other} | {ratio} | {target} |", flush=True)


def faster(work: str, ours: Cost, other: Cost, target: int) -> None:
    row(work, ours, other, f"{other.wall / ours.wall:.1f} times faster", f"{target}")


def slower(work: str, ours: Cost, other: Cost, target: float | None) -> None:
    row(work, ours, other, f"{ours.wall / other.wall:.2g} times as long", f"at most {target}" if target else "")


def best(measure: Callable[..., Cost], *arguments: object) -> Cost:
    return min(measure(*arguments) for _ in range(3))


def folder_of(format: str, count: int) -> Path:
    folder = INPUTS / (format if count == 1000 else f"{format}_{count}")
    programs.build(folder, format, count)
    for path in folder.iterdir():  # or only the side that goes first would wait for the disk
        path.read_bytes()
    return folder


def paddle(format: str, work: str) -> Cost:
    python = programs.paddle_python(format)
    return after_start_up("-m", "benchmarks.with_paddle", work, folder_of(format, 1000), python=python)


def against_paddle(scratch: Path) -> None:
    for format, name, target in (("pir", "PIR", 3), ("program_desc", "ProgramDesc", 15)):
        folder, db = folder_of(format, 1000), scratch / f"{format}.duckdb"
        ours, loop = whole_process(*OURS, "ingest-and-dead-ops", db, folder), paddle(format, "dead-ops")
        faster(f"{name}: ingest and dead ops, against Paddle's loop", ours, loop, target)
        slower(
            f"{name}: the same, against a plain script",
            ours,
            whole_process("-m", "benchmarks.plain_sweep", folder),
            None,
        )
        size, files = db.stat().st_size, sum(path.stat().st_size for path in folder.iterdir())
        row(
            f"{name}: database size",
            f"{size / 1e6:.0f} MB",
            f"{files / 1e6:.0f} MB",
            f"{size / files:.1%}",
            "under 20%",
        )
        if format == "pir":
            faster("PIR: dead ops, stored", best(after_start_up, *OURS, "dead-ops", db), loop, 300)
            ours = best(after_start_up, *OURS, "gradients", db)
            faster("PIR: gradients, against loading and `prune_ops`", ours, paddle(format, "gradients"), 20)


def audits(scratch: Path) -> None:
    for format, name in (("pir", "PIR"), ("program_desc", "ProgramDesc")):
        folder, db = folder_of(format, 1000), scratch / f"{format}.duckdb"
        whole_process(*OURS, "ingest", db, folder)
        loading = paddle(format, "load")
        inferring = after_start_up(*OURS, "first-shapes", db)
        faster(f"{name}: shapes and costs, against only loading", inferring, loading, 1)
        whole_process(*OURS, "first-scan", db)
        for work, rules in (("audit", "the default rules"), ("audit-for-target", "those and a target's")):
            faster(f"{name}: {rules}, against only loading", best(after_start_up, *OURS, work, db), loading, 6)


def history(scratch: Path) -> None:
    keeping, forgetting = compare_history(scratch, folder_of("pir", 1000))
    slower("Ingesting 1,000 changed files, against doing so without history", keeping, forgetting, 1.1)


def running(scratch: Path) -> None:
    observing, command, plain = compare_running(scratch)
    for work, ours, target in (
        ("Timing and observing", observing, "at most 1.5"),
        ("The whole of `run` on", command, ""),
    ):
        ratio = f"{ours.peak_mb / plain.peak_mb:.2g} times the memory"
        row(f"{work} MiniLM at 4 by 256 tokens, against a plain run", ours, plain, ratio, target)


def comparing(scratch: Path) -> None:
    from benchmarks.comparing import trials

    found = list(trials(scratch))
    for precision in dict.fromkeys(precision for precision, _, _ in found):
        tools = list(zip(*(pair for own, *pair in found if own == precision), strict=True))
        ours, theirs = (
            Cost(*map(statistics.median, zip(*(trial.cost for trial in tool), strict=True))) for tool in tools
        )
        hits = " against ".join(str(sum(trial.is_hit for trial in tool)) for tool in tools)
        time, memory = ours.wall / theirs.wall, ours.peak_mb / theirs.peak_mb
        ratio = f"{hits} hits, {time:.2g} times as long, {memory:.2g} of the memory"
        work = f"`compare` of MiniLM with {len(tools[0])} faults in {precision}, against Polygraphy"
        row(work, ours, theirs, ratio, "as many, 2, 0.5")


def torch_tracing(scratch: Path) -> None:
    command = [str(ROOT / ".venvs/torch/bin/python"), "-m", "benchmarks.torch_tracing"]
    plain, traced, detecting = json.loads(subprocess.check_output(command, cwd=ROOT))
    for against, other, target in (("a plain one", plain, 1.25), ("one under `detect_anomaly`", detecting, 1)):
        work, ratio = f"A traced step of BERT-base in torch, against {against}", f"{traced / other:.2f} times as long"
        row(work, f"{traced:.1f} s", f"{other:.1f} s", ratio, f"at most {target}")


def paddle_tracing(scratch: Path) -> None:
    for format in ("pir", "program_desc"):
        command = [str(programs.paddle_python(format)), "-m", "benchmarks.tracing"]
        printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"})
        for step, plain, traced in json.loads(printed.splitlines()[-1]):
            work, ratio = f"A traced step of ResNet-18, {step}", f"{traced / plain:.2f} times as long"
            row(work, f"{traced:.2f} s CPU", f"{plain:.2f} s CPU", ratio, "at most 1.15" * ("backward" in step))


def cluster(scratch: Path) -> None:
    from benchmarks.scale import comparisons

    for work, spread, alone in comparisons(scratch, sorted(folder_of("pir", 1000).iterdir())):
        row(work, spread, alone, "", "")


def real_model(scratch: Path) -> None:
    model, ours = import_module("tests.oracle").hub_models()[0], ("-m", "analyzer")
    first = min(whole_process(*ours, "audit", model, "--db", scratch / f"{k}.duckdb") for k in range(3))
    loading = best(whole_process, "-c", "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])", model)
    slower("The first audit of MiniLM, against loading it in onnxruntime", first, loading, 4)
    renaming = min(
        whole_process(*ours, "edit", model, "--rename", "input_ids=ids", "-o", scratch / f"{k}", "--db", db)
        for k, db in enumerate(sorted(scratch.glob("*.duckdb")))
    )
    copying = best(whole_process, "-c", LOAD_AND_SAVE, model, scratch / "copy.onnx")
    slower("Renaming an input of MiniLM, against `onnx.load` and `onnx.save`", renaming, copying, 4)


def weights(scratch: Path) -> None:
    from benchmarks.weights import build

    model = build(scratch / "large")
    audit = ("-m", "analyzer", "audit", model, "--db", scratch / "large.duckdb", "--select", "weights-*")
    hashing = best(whole_process, "-m", "benchmarks.weights", model.with_suffix(".data"))
    first = whole_process(*audit)
    slower("A first audit of 4 GiB of weights, against SHA-256 of them", first, hashing, 1.5)
    slower("The second audit, against the same", whole_process(*audit), hashing, None)
    medium = build(scratch / "medium", 30)
    whole_process("-c", LOAD_AND_SAVE, medium, inline := scratch / "inline.onnx")
    script = "import hashlib, onnx, sys; onnx.load(sys.argv[1]); hashlib.file_digest(open(sys.argv[1], 'rb'), 'sha256')"
    ours = whole_process("-m", "analyzer", "ingest", inline, "--db", scratch / "inline.duckdb")
    slower(
        "Storing an ONNX file that holds 2 GB, against `onnx.load` and a hash",
        ours,
        whole_process("-c", script, inline),
        1,
    )
    rename = ("edit", inline, "--rename", "h0=x", "-o", scratch / "renamed", "--db", scratch / "inline.duckdb")
    row("Renaming an input of that file", whole_process("-m", "analyzer", *rename), "", "", "under 500 MB")


def shapes(scratch: Path) -> None:
    oracle = import_module("tests.oracle")
    (folder := scratch / "exports").mkdir()
    files = [shutil.copy(path, folder) for path in oracle.torch_exports("*.open.onnx")]
    whole_process(*OURS, "ingest", db := scratch / "exports.duckdb", folder)
    ours = best(after_start_up, *OURS, "cost", db, folder)
    for tool in ("onnxruntime", "onnx-tool"):
        theirs = after_start_up("-m", "benchmarks.shape_tools", tool, *files, python=ROOT / ".venvs/torch/bin/python")
        faster(f"Shapes and costs of {len(files)} stored ONNX exports, against {tool}", ours, theirs, 1)
    shutil.copytree(folder_of("pir", 1000), folder := scratch / "pir")
    ingest = after_start_up(*OURS, "ingest", db := scratch / "pir.duckdb", folder)
    first = after_start_up(*OURS, "first-audit", db, folder)
    slower("The first audit of 1,000 stored programs, against their ingest", first, ingest, 2)
    (changed := min(folder.iterdir())).write_bytes(changed.read_bytes().replace(b'"1.add"', b'"1.subtract"', 1))
    slower(
        "The second, after one file changed, against the first",
        after_start_up(*OURS, "first-audit", db, folder),
        first,
        0.1,
    )


def report(scratch: Path) -> None:
    from playwright.sync_api import sync_playwright

    costs = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for count in (1000, 10):
            audit = ("audit", folder_of("pir", count), "--target", "paddle-lite", "--db", scratch / f"{count}.duckdb")
            whole_process("-m", "analyzer", *audit, "--html", path := scratch / f"{count}.html")
            times = []
            for _ in range(5):
                page, start = browser.new_page(), time.perf_counter()
                page.goto(path.as_uri())
                page.wait_for_selector(".finding")
                times.append(time.perf_counter() - start)
                page.close()
            costs.append((min(times), path.stat().st_size / 1e6))
    large, small = (f"{seconds:.2f} s, {size:.1f} MB" for seconds, size in costs)
    row(
        "Opening a report on 1,000 programs, against 10",
        large,
        small,
        f"{costs[0][0] / costs[1][0]:.1f} times as long",
        "at most 3",
    )


def stages(scratch: Path) -> None:
    costs, splits = [], []
    for ops in (100_000, 10_000):
        program, db = scratch / f"diamonds{ops}.json", scratch / f"{ops}.duckdb"
        programs.diamonds(program, ops)
        whole_process("-m", "analyzer", "ingest", program, "--db", db)
        costs.append(whole_process("-m", "analyzer", "cuts", program, "--db", db))
        splits.append(whole_process("-m", "analyzer", "split", program, "--parts", 4, "--db", db))
    slower("`cuts`: 100,000 ops against 10,000", costs[0], costs[1], 15)
    slower("`split --parts 4`: 100,000 ops against 10,000", splits[0], splits[1], 15)


def large_files(scratch: Path) -> None:
    from benchmarks.weights import build

    large, small = (build(scratch / str(layers), layers) for layers in (64, 16))
    ours = ("-m", "analyzer")
    for work, *line in (("split", "--parts", 4), ("edit", "--input", "h0=batch,4096")):
        cost = whole_process(*ours, work, large, *line, "-o", scratch / "out" / work, "--db", scratch / "large.duckdb")
        row(f"`{work}` of 4 GiB of weights", cost, "", "", "under 500 MB")
        shutil.rmtree(scratch / "out")
    split = whole_process(*ours, "split", small, "--parts", 4, "-o", scratch / "out", "--db", scratch / "new.duckdb")
    script = (
        "import onnx, sys\nfor k in range(0, 16, 4): onnx.utils.extract_model(*sys.argv[1:], [f'h{k}'], [f'h{k + 4}'])"
    )
    faster(
        "`split --parts 4` of 1 GiB, against `extract_model`",
        split,
        whole_process("-c", script, small, scratch / "part.onnx"),
        1,
    )


def releases(scratch: Path) -> None:
    files = sorted(folder_of("pir", 1000).iterdir())[::10]
    for side in ("old", "new"):
        (scratch / side).mkdir()
        for place, path in enumerate(files):
            is_changed = side == "new" and place % 20 == 0
            (scratch / side / path.name).write_bytes(path.read_bytes().replace(b'"1.add"', b'"1.subtract"', is_changed))
    loading = after_start_up(
        "-m", "benchmarks.with_paddle", "load", scratch / "new", python=programs.paddle_python("pir")
    )
    whole_process(*OURS, "ingest", db := scratch / "releases.duckdb", scratch)
    ours = best(after_start_up, *OURS, "first-drift", db, scratch)
    slower("`--against` on 100 stored pairs, five of them changed, against Paddle loading one side", ours, loading, 1)


def views(scratch: Path) -> None:
    whole_process(*OURS, "ingest", db := scratch / "pir.duckdb", folder_of("pir", 1000))
    for name, queries in QUESTIONS.items():
        neutral, raw = (best(after_start_up, *OURS, "sql", db, query) for query in queries)
        slower(f"A question on {name}, against the raw tables", neutral, raw, 3)


def patterns(scratch: Path) -> None:
    for work, ours, loading in compare_patterns(scratch):
        faster(work, ours, loading, 1)


def scaling(scratch: Path) -> None:
    few, some, many = ((scratch / f"{count}.duckdb", folder_of("pir", count)) for count in (10, 1000, 10_000))
    _, first, first_of_many = (after_start_up(*OURS, "ingest", *store) for store in (few, some, many))
    again = best(after_start_up, *OURS, "ingest", *some)
    row("Ingest again, against the first time", again, first, f"{again.wall / first.wall:.1%}", "under 5%")
    slower("Ingest: 10,000 programs against 1,000", first_of_many, first, 12)
    for work, target in (("dead-ops", 12), ("gradients", 11), ("families", 15), ("first-audit", 12)):
        large, small = (after_start_up(*OURS, work, db) for db, _ in (many, some))
        slower(f"{work.replace('-', ' ').capitalize()}: 10,000 programs against 1,000", large, small, target)
    name = max(few[1].iterdir(), key=lambda path: path.stat().st_size).name
    large, small = (best(after_start_up, *OURS, "slice", db, folder / name) for db, folder in (many, few))
    slower("Ten slices of one program: among 10,000 against among 10", large, small, 2)


def archives(scratch: Path) -> None:
    files, costs = sorted(folder_of("pir", 1000).iterdir()), {}
    for count in (100, 1000):
        with tarfile.open(archive := scratch / f"{count}.tar.gz", "w:gz", compresslevel=6) as packing:
            for file in files[:: 1000 // count]:
                packing.add(file, file.name)
        costs[count] = whole_process("-m", "analyzer", "audit", archive, "--db", scratch / f"packed{count}.duckdb")
    unpacked = whole_process("-m", "analyzer", "audit", files[0].parent, "--db", scratch / "unpacked.duckdb")
    slower("Audit a .tar.gz: 1,000 programs against 100", costs[1000], costs[100], 12)
    slower("The same 1,000, against their folder", costs[1000], unpacked, None)


def commands(program: Path, twin: Path, ops: int, scratch: Path) -> dict[str, list[object]]:
    return {
        "ingest": ["ingest", program, twin],
        "show": ["show", program, "--ops"],
        "sql": ["sql", "FROM dead_ops"],
        "prune": ["prune", program, "-o", scratch / "cut"],
        "prune --why": ["prune", program, "--why", "x"],
        "grad": ["grad", program],
        "audit": ["audit", program],
        "diff": ["diff", program, twin],
        "draw": ["draw", program, "-o", scratch / "picture.svg"],
        "shard": ["shard", program, "--start", "x", "--unowned", f"%{ops - 1}"],  # its worst case: all goes
        "order": ["order", program],
        "check": ["check"],
    }


def large_programs(scratch: Path) -> None:
    for shape in (programs.chain, programs.diamonds):
        costs = []
        for ops in (100_000, 10_000):
            program, twin, db = (scratch / f"{shape.__name__}{ops}{end}" for end in (".json", "b.json", ".duckdb"))
            shape(program, ops)
            twin.write_bytes(program.read_bytes().replace(b'"1.sin"', b'"1.tan"', 1))
            whole_process("-c", "import analyzer, sys; analyzer.Repository(sys.argv[1]).close()", db)
            listed = commands(program, twin, ops, scratch).items()
            costs.append({name: whole_process("-m", "analyzer", *line, "--db", db) for name, line in listed})
        for name, large in costs[0].items():
            slower(f"`{name}`, {shape.__name__}: 100,000 ops against 10,000", large, costs[1][name], 15)


def awkward_commands(folder: Path) -> dict[str, list[object]]:
    program, out = folder / "old.onnx", ("-o", folder / "out" / "model")
    twins = {place: folder / f"{place}.onnx" for place in get_args(awkward.Place)}
    return {
        "ingest": ["ingest", program, *twins.values()],
        "audit": ["audit", program, "--target", "onnxruntime", "--html", folder / "report.html"],
        **{f"diff at the {place}": ["diff", program, twin] for place, twin in twins.items()},
        **{f"--against at the {place}": ["audit", twin, "--against", program] for place, twin in twins.items()},
        **{name: [name, program] for name in ("shapes", "cost", "grad", "order", "cuts", "similar")},
        "show": ["show", program, "--ops"],
        "sql": ["sql", "FROM dead_ops"],
        "draw": ["draw", program, "-o", folder / "picture.svg"],
        "prune": ["prune", program, *out],
        "split": ["split", program, "--at", "h", "-o", folder / "stages"],
        "edit": ["edit", program, "--input", "x=batch,4", *out],
        "shard": ["shard", program, "--start", "x", "--unowned", "y"],
        "check": ["check"],
        "export": ["export", folder / "tables"],
    }


def awkward_graphs(scratch: Path) -> None:
    for shape, size in awkward.SHAPES.items():
        costs = []
        for count in (size, size // 10):
            (folder := scratch / f"{shape.__name__}{count}").mkdir()
            for place in (None, *get_args(awkward.Place)):
                awkward.write(folder / f"{place or 'old'}.onnx", shape, count, place)
            lines, db = awkward_commands(folder).items(), folder / "awkward.duckdb"
            costs.append({name: whole_process("-m", "analyzer", *line, "--db", db) for name, line in lines})
        for name, large in costs[0].items():
            slower(f"`{name}`, {shape.__name__}: {size:,} against {size // 10:,}", large, costs[1][name], 15)


def start_up(scratch: Path) -> None:
    db = scratch / "examples.duckdb"
    whole_process("-m", "analyzer", "ingest", ROOT / "examples", "--db", db)
    lines = [("-c", "import duckdb"), ("-m", "analyzer", "--help"), ("-m", "analyzer", "sql", "FROM files", "--db", db)]
    floor, help_, sql = (min(whole_process(*line) for _ in range(10)) for line in lines)
    slower("`opgraph --help`, against `import duckdb`", help_, floor, 2)
    slower("A small `opgraph sql`, against `import duckdb`", sql, floor, 4)
    model, other = ROOT / "examples" / "classifier_pir", ROOT / "examples" / "unused_input"
    first = min(whole_process("-m", "analyzer", "audit", model, "--db", scratch / f"{k}.duckdb") for k in range(5))
    slower("The first audit of a small model, against `import duckdb`", first, floor, 6)
    for line in (("audit", model), ("prune", model), ("grad", model), ("diff", model, other)):
        cost = min(whole_process("-m", "analyzer", *line, "--db", db) for _ in range(5))
        slower(f"`opgraph {line[0]}` of it when stored, against `import duckdb`", cost, floor, 4)
    broken = ("-m", "analyzer", "edit", ROOT / "examples" / "frozen_batch", "--fix", "all", "--db", db)
    fixing = min(whole_process(*broken, "-o", scratch / f"fixed{k}") for k in range(5))
    slower("`opgraph edit --fix all` of a small model, against `import duckdb`", fixing, floor, 6)


def main(names: list[str]) -> None:
    parts = {
        part.__name__: part
        for part in (
            against_paddle,
            audits,
            real_model,
            weights,
            shapes,
            stages,
            large_files,
            releases,
            report,
            views,
            patterns,
            history,
            running,
            comparing,
            torch_tracing,
            paddle_tracing,
            cluster,
            scaling,
            archives,
            large_programs,
            awkward_graphs,
            start_up,
        )
    }
    if not set(names) <= parts.keys():
        sys.exit(f"The parts are: {', '.join(parts)}.")
    os.environ["OPGRAPH_FULL"] = "1"  # the oracles then export all their models, and not only two
    INPUTS.mkdir(parents=True, exist_ok=True)
    for package in ("analyzer", "schema", "migrations"):  # as an installer does
        compileall.compile_dir(ROOT / package, quiet=1)
    print("| Work | opgraph | Against | Ratio | Target |\n|---|---|---|---|---|")
    for name in names or parts:
        with tempfile.TemporaryDirectory(dir=INPUTS) as scratch:
            parts[name](Path(scratch))


main(sys.argv[1:])
