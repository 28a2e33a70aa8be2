"""Whole attacks in batches on a device: python on_a_device.py standin|cuda FOLDER"""

import json
import sys
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest.mock import patch

import toy

import mishear
from mishear.verdicts.breaking import Break

SEARCHES = {
    "masked": {},
    "in rooms": {"variant": "combined"},
    "codec": {"channel": "codec"},
    "paper": {"recipe": "paper", "variant": "combined", "overrides": {"copies": 2}},
    "own penalty": {"penalty": lambda delta, _: delta.abs().sum()},
    "span": {"span_s": (0.1, 0.35)},
    "qin": {"method": "qin"},
    "pgd": {"method": "pgd", "min_snr_db": 30},
    "smallest": {"method": "smallest", "goal": "breaking"},
}


def searched(model, steps, waits=lambda: 0, **keys):
    """Each clip's losses and verdict, and the usual number of waits in a step of the batch."""
    clips, seen = [toy.speak("cat", seconds) for seconds in (0.5, 0.4, 0.62)], [[], [], []]
    results = mishear.attack_many(
        model,
        clips,
        "go",
        steps=steps,
        trials=1,
        guard=None,
        witness=None,
        progress=lambda index, step: seen[index].append((step.loss, waits())),
        **keys,
    )
    return {
        "losses": [[loss for loss, _ in each[:3]] for each in seen],
        "successes": [result.success for result in results],
        "waits": median(b[1] - a[1] for a, b in pairwise(seen[0])),
    }


def everything(device, folders, waits=lambda: 0):
    model = mishear.CtcModel(toy.Tones().to(device), toy.VOCABULARY, device=device)
    found = {
        name: searched(
            model, 40 if name == "masked" else 13 if name == "in rooms" else 3, waits, **keys
        )
        for name, keys in SEARCHES.items()
    }
    for folder in folders:
        model = mishear.load_model(folder, device=device)
        for name in ("masked", "smallest"):
            keys = SEARCHES[name] | {"overrides": {"precision": "float32"}}
            if name == "smallest":  # What a random network reads may be too long to aim at.
                keys["goal"] = Break.of("a b")
            found[f"{folder.name} {name}"] = searched(model, 3, waits, **keys)
    return found


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    place, waits = nullcontext(name), lambda: 0
    if name == "standin":
        from stand_in import OnDevice, stand_in

        place, waits = stand_in(), lambda: OnDevice.waits
    with place as device, patch("mishear.models.base.free_bytes", lambda _: 10**11):
        print(json.dumps(everything(device, sorted(Path(folder).iterdir()), waits)))
