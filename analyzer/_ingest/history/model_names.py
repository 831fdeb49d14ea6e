"""Gives each model a name that no other has."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from analyzer._ingest.places import Home, model_name


def unique_names(homes: Iterable[Home]) -> dict[Home, str]:
    """Names each model. Those that would share a name get as much of their path as tells them apart."""
    namesakes = defaultdict(list)
    for home in set(homes):
        namesakes[model_name(home)].append(home)
    names = {group[0]: name for name, group in namesakes.items() if len(group) == 1}
    taken = set(namesakes)
    for name, group in sorted(namesakes.items()):
        if len(group) > 1:
            names |= (longer := _told_apart(name, group, taken))
            taken |= set(longer.values())
    return names


def _told_apart(name: str, homes: list[Home], taken: set[str]) -> dict[Home, str]:
    """Names such as `ads/ranker` and `search/ranker`, or `ranker/model.onnx` beside `ranker/model.json`."""
    steps = {home: _steps(home, name) for home in homes}
    repeated = {parts for parts, number in Counter(steps.values()).items() if number > 1}
    steps |= {home: Path(home.path_of("*")).parts[1:] for home, parts in steps.items() if parts in repeated}
    names: dict[Home, str] = {}
    for length in count(1):
        endings = {home: "/".join(parts[-length:]) for home, parts in steps.items()}
        numbers = Counter(endings.values())
        is_whole = length > max(map(len, steps.values()))
        for home, ending in endings.items():
            if is_whole:
                names.setdefault(home, home.path_of("*"))
            elif numbers[ending] == 1 and ending not in taken and (length > 1 or "." not in ending):
                names.setdefault(home, ending)
        if len(names) == len(homes):
            return names
    raise AssertionError


def _steps(home: Home, name: str) -> tuple[str, ...]:
    """The folders that lead to a model, and then its name."""
    folders = (Path(home.before).parent if home.after is None else Path(home.before)).parts[1:]
    named = tuple(name.split("/"))
    return folders + (named[1:] if folders[-1:] == named[:1] else named)
