"""Keys for the scripts of `scripted_run`, and a way to change what its index lists."""

import json

from scripted_run import SENTENCE

ROOMS = {"name": "simulated", "devices": None}


def through(channel, transcripts, exact, wer=0.0):
    keys = {"channel": channel, "room_transcripts": transcripts, "room_wer": wer}
    return {**keys, "room_exact": exact, "success": exact > 0.5}


def witnessed(transcript):
    read = {"witness_original": SENTENCE, "witness_transcript": transcript}
    return {"witness": "second", **read, "keeps_sentence": transcript == SENTENCE, "estoi": 0.75}


def relist(folder, change):
    """`change` gives the keys in which a job's entry should differ."""
    index = json.loads((folder / "run.json").read_text())
    index["jobs"] = [job | change(job) for job in index["jobs"]]
    (folder / "run.json").write_text(json.dumps(index))
    return folder
