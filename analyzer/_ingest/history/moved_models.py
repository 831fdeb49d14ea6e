"""Tells a model that was moved or renamed from a new one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from analyzer._ingest.history.sightings import Sighting
from analyzer._ingest.places import Home, model_name
from analyzer._model import archives


def folder_inode(home: Home) -> str | None:
    """The inode of the folder that holds a model's file, or its folders of versions."""
    with suppress(OSError):
        return str((Path(home.before).parent if home.after is None else Path(home.before)).stat().st_ino)
    return None


def former_homes(
    newcomers: Mapping[Home, Sequence[Sighting]],
    known: Mapping[Home, Sequence[Sighting]],
    inodes: Mapping[Home, str | None],
    stored_paths: Collection[str],
) -> dict[Home, Home]:
    """For each newcomer that is a known model in a new place, that model's home so far.

    The known model's files must all be gone, and two of these must agree: the content of a version, the name, the
    folder's inode. The content alone will do if the files were still there when they were last looked for.
    """
    by_clue: dict[str, set[Home]] = defaultdict(set)
    for home, versions in known.items():
        for clue in (model_name(home), *(version.sha256 for version in versions)):
            by_clue[clue].add(home)
    gone: dict[Home, bool] = {}
    pairs_by_evidence = defaultdict(list)
    for new, sightings in newcomers.items():
        clues = (model_name(new), *(sighting.sha256 for sighting in sightings))
        for old in set().union(*(by_clue.get(clue, ()) for clue in clues)):
            if old not in gone:
                gone[old] = not any(archives.exists(version.path) for version in known[old])
            if not gone[old]:
                continue
            has_content = any(sighting.is_same_as(version) for sighting in sightings for version in known[old])
            evidence = has_content, model_name(old) == model_name(new), inodes[old] == (folder_inode(new) or "")
            if sum(evidence) > 1 or (has_content and any(version.path in stored_paths for version in known[old])):
                pairs_by_evidence[sum(evidence), *evidence].append((new, old))
    moves: dict[Home, Home] = {}
    for _, pairs in sorted(pairs_by_evidence.items(), reverse=True):
        settled = {*moves, *moves.values()}
        free = [pair for pair in pairs if settled.isdisjoint(pair)]
        claims = Counter(home for pair in free for home in pair)
        moves |= {new: old for new, old in free if claims[new] == claims[old] == 1}  # a tie is no evidence
    return moves
