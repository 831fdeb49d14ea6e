"""Archives that are damaged, or that hold links and odd names."""

import gzip
import io
import random
import shutil
import subprocess
import tarfile
import warnings
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from analyzer import UnreadableWarning
from analyzer._model import archives
from tests import onnx_models
from tests.conftest import EXAMPLES

CHECKERS = {"tar": [["tar", "tf"]], "tar.gz": [["gzip", "-t"], ["tar", "tf"]], "zip": [["unzip", "-P", "", "-tq"]]}


def model(width=2):
    text = f'<ir_version: 9, opset_import: ["": 18]> g (float[{width}] x) => (float[{width}] y) {{ y = Relu(x) }}'
    return onnx.parser.parse_model(text).SerializeToString()


def pack(path, files, links=()):
    """`links` has each one's name, target and type in a tar."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
            for name, target, _ in links:
                info = zipfile.ZipInfo(name)
                info.external_attr = 0o120777 << 16
                archive.writestr(info, target)
        return path
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1.5  # which takes an extended header
            archive.addfile(info, io.BytesIO(data))
        for name, target, kind in links:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
    path.write_bytes(gzip.compress(buffer.getvalue(), mtime=0) if path.suffix == ".gz" else buffer.getvalue())
    return path


def damaged(data, chance):
    place = chance.choice([chance.randrange(len(data)), chance.choice([k for k, byte in enumerate(data) if byte])])
    span = chance.choice([1, 7, 512, 1024])
    return chance.choice(
        [
            *[data[:place] + bytes([data[place] ^ 1 << chance.randrange(8)]) + data[place + 1 :]] * 4,
            data[:place],
            data[: place // 512 * 512],
            data[:place] + data[place + span :],
            data[:place] + bytes(span) + data[place + span :],
            data[: place // 512 * 512] + bytes(512) + data[place // 512 * 512 + 512 :],
            data[:place] + chance.randbytes(span) + data[place:],
        ]
    )


@pytest.mark.skipif(not all(map(shutil.which, ("tar", "gzip", "unzip"))), reason="needs tar, gzip and unzip")
@pytest.mark.parametrize("kind", CHECKERS)
def test_no_damage_passes_that_the_usual_tools_find_or_that_hides_a_model(repo, tmp_path, kind):
    files = {"a.onnx": model(1), "notes.txt": b"text " * 40, "deep/b.onnx": model(2), "c.onnx": model(3)}
    whole, chance = pack(tmp_path / f"whole.{kind}", files).read_bytes(), random.Random(kind)
    paths = [tmp_path / "damaged" / f"{number}.{kind}" for number in range(200)]
    paths[0].parent.mkdir()
    for path in paths:
        path.write_bytes(damaged(whole, chance))
    with warnings.catch_warnings(action="ignore", category=UnreadableWarning):
        covered = repo.audit(paths[0].parent, select="cycle").attrs
    failed = {str(archives.archive_of(path) or path) for path in covered["unreadable"]}
    audited = Counter(str(archives.archive_of(path)) for path in covered["paths"])
    passed = [path for path in paths if str(path) not in failed]
    assert 0 < len(passed) < 100
    for path in passed:
        assert audited[str(path)] == 3, path
        for command in CHECKERS[kind]:
            subprocess.run([*command, path], check=True, stdout=subprocess.DEVNULL)


def test_two_tars_that_were_joined_are_not_taken_for_the_first(repo, tmp_path):
    first, second = (pack(tmp_path / f"{n}.tar", {f"{n}.onnx": model(n)}).read_bytes() for n in (1, 2))
    (tmp_path / "both.tar").write_bytes(first + second)
    with pytest.warns(UnreadableWarning, match="neither a header nor its end"):
        repo.audit(tmp_path / "both.tar")


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_a_member_that_would_leave_its_folder_is_audited_too(repo, tmp_path, kind):
    archive = pack(tmp_path / f"m.{kind}", {"b.onnx": model(1), "../b.onnx": model(2), "/c.onnx": model(3)})
    assert sorted(repo.audit(archive).attrs["paths"]) == [f"{archive}/{n}" for n in ("__/b.onnx", "b.onnx", "c.onnx")]


def with_external_data(folder):
    folder.mkdir()
    path = onnx_models.save(folder / "m.onnx", "g (float[300] x) => (float[300] y) { y = Mul(x, w) }")
    loaded = onnx.load(path)
    loaded.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(300, dtype="float32"), "w"))
    onnx.save(loaded, path, save_as_external_data=True, location="m.data")
    return path.read_bytes(), (folder / "m.data").read_bytes()


@pytest.mark.parametrize(
    ("kind", "target", "link"),
    [("tar", "store/1", tarfile.LNKTYPE), ("tar.gz", "store/1", tarfile.SYMTYPE), ("zip", "store/1", None)],
)
def test_links_within_an_archive_are_followed(repo, tmp_path, kind, target, link):
    graph, data = with_external_data(tmp_path / "source")
    links = [("m.data", target, link), ("latest.onnx", "m.onnx", link)]
    archive = pack(tmp_path / f"m.{kind}", {"m.onnx": graph, "store/1": data}, links)
    findings = repo.audit(archive)
    assert findings.empty and len(findings.attrs["paths"]) == 2
    repo.program(archive / "m.onnx").edit(rename={"y": "z"}).save(tmp_path / "out")
    assert onnx_models.run(tmp_path / "out.onnx", {"x": np.ones(300, "float32")})["z"][-1] == 299


@pytest.mark.parametrize("target", ["{outside}", "../source/m.onnx", "link.onnx", "nothing"])
def test_a_link_out_of_an_archive_is_unreadable(repo, tmp_path, target):
    with_external_data(tmp_path / "source")
    links = [("link.onnx", target.format(outside=tmp_path / "source" / "m.onnx"), tarfile.SYMTYPE)]
    with pytest.warns(UnreadableWarning, match="link.onnx cannot be read: the archive has no such file"):
        assert not repo.audit(pack(tmp_path / "m.tar", {}, links)).attrs["paths"]


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_hub_cache_whose_repositories_share_their_blobs(repo, tmp_path, is_packed):
    hub = tmp_path / "hub"
    own, snapshot = hub / "models--acme--tiny" / "blobs", hub / "models--acme--tiny" / "snapshots" / "aaa"
    for name, digit, data in zip(("m.onnx", "m.data"), "12", with_external_data(tmp_path / "source"), strict=True):
        for folder in (own, snapshot, hub / "blobs" / (digit * 2)):
            folder.mkdir(parents=True, exist_ok=True)
        (hub / "blobs" / (digit * 2) / (digit * 64)).write_bytes(data)
        (own / digit).symlink_to(f"../../blobs/{digit * 2}/{digit * 64}")
        (snapshot / name).symlink_to(f"../../blobs/{digit}")
    findings = repo.audit(shutil.make_archive(hub, "gztar", tmp_path, "hub") if is_packed else hub)
    (path,) = findings.attrs["paths"]
    assert findings.empty and path.endswith("aaa/m.onnx")
    edited = repo.program(path).edit(rename={"y": "z"})
    assert edited.verify()["is_same"].all()


def test_a_compressed_tar_is_unpacked_once(repo, tmp_path, monkeypatch):
    archive = pack(tmp_path / "m.tar.gz", {f"{n}.onnx": model(n) for n in range(1, 200)})
    read, sizes = gzip.GzipFile.read, []
    monkeypatch.setattr(gzip.GzipFile, "read", lambda *given: sizes.append(len(data := read(*given))) or data)
    monkeypatch.setattr(gzip._GzipReader, "_rewind", counting := counted(gzip._GzipReader._rewind))
    assert len(repo.audit(archive, select="weights-*").attrs["paths"]) == 199
    assert counting.calls <= 1 and sum(sizes) < 1.1 * len(gzip.decompress(archive.read_bytes()))


def counted(function):
    def counting(*arguments):
        counting.calls += 1
        return function(*arguments)

    counting.calls = 0
    return counting


@pytest.mark.parametrize("kind", CHECKERS)
def test_threads_read_one_archive_at_once(tmp_path, kind):
    files = {str(number): random.Random(number).randbytes(50_000) for number in range(40)}
    members = archives.members(pack(tmp_path / f"m.{kind}", files)) * 5
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(archives.Member.read_bytes, members)) == [*files.values()] * 5


def test_a_member_of_an_archive_is_the_same_program_as_the_file(repo, tmp_path):
    with_external_data(tmp_path / "onnx")
    models = tmp_path / "onnx/m.onnx", EXAMPLES / "classifier_program_desc/model.pdmodel"
    for path in models:
        with zipfile.ZipFile(packed := tmp_path / f"{path.suffix[1:]}.zip", "w") as archive:
            for neighbour in path.parent.iterdir():
                archive.write(neighbour, f"inside/{neighbour.name}")
        assert list(repo.ingest(packed)["program_id"]) == list(repo.ingest(path)["program_id"])
