"""A comparison's answer in words, for the command and for a failed assertion."""

from collections.abc import Mapping
from typing import Any

from analyzer._model.text import counted, first_few

_MOST_LINES = 5  # of each sort


def summary(about: Mapping[str, Any]) -> list[str]:
    """The lines for the `attrs` of a comparison: the verdict, its reasons, what it rests on, and the notes."""
    types = " against ".join(dict.fromkeys(about["precisions"].values()))
    inputs = f"{counted(about['samples'], 'run')} of the feed" if about["is_fed"] else "seeded inputs"
    lines = [f"The models {'agree' if about['agree'] else 'part'}."]
    parted = [f"output {row['old']}: {row['reason']}." for row in about["outputs"] if row["agrees"] is False]
    origins = [f"origin: {origin['message']}" for origin in about["origins"]]
    lines += parted[:_MOST_LINES] + origins[:_MOST_LINES]
    if len(origins) > _MOST_LINES:
        lines.append(
            f"The view `compared_tensors` has the messages of {counted(len(origins) - _MOST_LINES, 'more origin')}."
        )
    lines.append(f"They were compared in {types}, on {inputs} ({', '.join(about['sizes'])}).")
    ways: dict[str, list[str]] = {}
    for row in about["inputs"]:
        ways.setdefault(row["paired_by"], []).append(" as ".join(dict.fromkeys((row["old"], row["new"]))))
    lines += [f"Inputs paired by {way}: {first_few(names)}." for way, names in ways.items()]
    old_share, new_share = (about["paired"][side] or 0 for side in ("old", "new"))
    lines.append(f"Paired: {old_share:.0%} of the old model's tensors, and {new_share:.0%} of the new one's.")
    if times := [sum(layer[side] or 0 for layer in about["layers"]) for side in ("old_seconds", "new_seconds")]:
        lines += [f"Their ops take {times[0]:.3g} s and {times[1]:.3g} s."] * all(times)
    notes, precisions = list(about["notes"]), list(about["precisions"].values())
    if origins and about["agree"]:
        notes.append("The origins are too small to take the outputs out of their tolerance.")
    if origins and not about["agree"] and not parted:
        notes.append("The outputs are within their tolerance on these inputs. It is the origins that part the models.")
        if "float16" in precisions:
            notes.append("A CPU computes most float16 ops in float32, which hides an overflow that a GPU would have.")
    if not about["agree"] and not about["is_fed"] and any(name.startswith("int") for name in precisions):
        notes.append("A quantized model is made for real inputs, and these were noise. Give some with --feed.")
    return lines + [f"note: {note}" for note in notes]
