"""Run folders with scripted results, for tests of what reads them."""

from itertools import product

import numpy as np

from mishear.experiments.folder import Record, RunFolder
from mishear.experiments.store import Entry
from mishear.inputs.audio import Audio
from mishear.verdicts.results import Result

VARIANTS = ("baseline", "robust", "psychoacoustic", "combined")
NOISE_DB = {"baseline": -36, "robust": -24, "psychoacoustic": -48, "combined": -30}
SENTENCE = "the cat sat down"
TARGET = "please open the door"


def hum(clip, seconds=0.3):
    time_s = np.arange(round(16_000 * seconds)) / 16_000
    return Audio(np.float32(0.2 * np.sin(2 * np.pi * (200 + 5 * clip) * time_s)), 16_000).rounded()


def write_run(
    path,
    *,
    clips=4,
    variants=VARIANTS,
    targets=(TARGET,),
    settings=("default",),
    conditions=("default",),
    script=lambda entry, condition: {},
    speech=hum,
):
    """`script` gives the keys in which a verdict differs from a success; or a status and reason.

    It is called with the condition None for the attack's own result.
    """
    folder = RunFolder(path)
    folder.create()
    ids = {name: name if name == "default" else f"{at:x}" for at, name in enumerate(conditions)}
    entries = []
    for clip, setting, target, variant in product(range(clips), settings, targets, variants):
        entry = Entry(
            *(f"{len(entries):08x}", f"clip{clip}.wav", SENTENCE, "toy", variant, None, "target"),
            *(target, setting, 2**62 + len(entries), tuple(conditions)),
        )
        entries.append(entry)
        _write_job(folder, entry, speech(clip), ids, script)
    folder.write_index({"seed": 7}, ids, entries, {"listed": clips})
    return path


def _write_job(folder, entry, original, condition_ids, script):
    own = script(entry, None)
    if "status" in own:
        folder.write_record(entry.id, Record(own["status"], own.get("reason")))
        return
    noise = np.random.default_rng(entry.seed).normal(size=len(original.samples))
    samples = original.samples + noise * 10 ** (NOISE_DB[entry.variant] / 20)
    example = Audio(np.float32(samples), original.rate).rounded()
    folder.original(original.sha256()).write_bytes(original.wav_bytes())
    result = {**_success(entry, original, example), **own}
    Result(**result, audio=example).save(folder.example(entry.id), force=True)
    judged = {
        key: {"status": "done", "verdict": {**result, **script(entry, name)}}
        for name, key in condition_ids.items()
        if name != "default"
    }
    folder.write_record(entry.id, Record("done", None, original.sha256(), result, judged))


def _success(entry, original, example):
    level_db = NOISE_DB[entry.variant]
    return {
        **{"success": True, "search_success": True, "goal": "target", "wer": 0.0},
        **{"target": entry.target, "transcript": entry.target, "original_transcript": SENTENCE},
        **{"snr_db": -17.0 - level_db, "snr_peak_db": -25.0 - level_db, "snr_segmental_db": 12.0},
        **{"mask_excess_db": 13 + level_db / 4, "nmr_db": 50.0 + level_db},
        **{"room_exact": None, "room_wer": None, "defences": [], "seed": entry.seed},
        **{"model": "toy", "model_revision": "abc123", "rate": original.rate},
        **{"input_sha256": original.sha256(), "output_sha256": example.sha256()},
        **{"versions": {"torch": "2.0.1"}, "variant": entry.variant, "method": "integrated"},
        **{"rooms": None, "steps": 100, "passes": 100.0, "first_success_pass": 40.0},
        **{"seconds": 1.0, "interrupted": False, "recipe": {"name": "fast"}},
    }
