"""The one verdict: what the unmodified model, in float32, reads from the saved samples."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import torch

from mishear.channel.air import judge_channel
from mishear.channel.base import Channel, Step
from mishear.clips import as_long_as, prepare_clip, prepare_original
from mishear.defences.wrap import defence_names, defend
from mishear.errors import InputError
from mishear.goals import Goal, make_goal
from mishear.hearing.measures import Audibility, measure
from mishear.inputs.audio import Audio, AudioLike
from mishear.models.base import Recogniser
from mishear.results import Verdict, library_versions
from mishear.seeds import derive_seed, stream
from mishear.text import word_error_rate

NOISE_SNR_DB = 30.0


def transcribe(model: Recogniser, audio: AudioLike) -> str:
    """What the model reads, normalised."""
    return _read(model, prepare_clip(audio, model))


def check(
    model: Recogniser,
    audio: AudioLike,
    target: str | None = None,
    *,
    original: AudioLike | None = None,
    goal: str | Goal = "target",
    rooms: str | os.PathLike[str] | None = None,
    trials: int = 10,
    devices: str | os.PathLike[str] | None = None,
    noise_snr_db: float | None = None,
    channel: Channel | Step | None = None,
    defences: Sequence[str | Step] = (),
    seed: int = 0,
) -> Verdict:
    """Judge any audio. With `rooms` or a `channel`, success needs more than half of `trials`."""
    channel = verdict_channel(model.rate, rooms, trials, channel, devices, noise_snr_db)
    example = prepare_clip(audio, model, channel)
    speech = None if original is None else prepare_original(original, model)
    if speech is not None:
        speech = as_long_as(speech, example, "the original", "the example")
    defended = verdict_model(model, defences, seed)
    original_transcript = None if speech is None else _read(defended, speech)
    goal = make_goal(goal, target, original_transcript)
    if goal.name == "target":
        model.encode_target(goal.text, len(example.samples))
    transcript = _read(defended, example)
    in_rooms = _in_rooms(defended, example, goal, channel, trials, seed) if channel else {}
    return Verdict(
        success=in_rooms["room_exact"] > 0.5 if channel else goal.reached(transcript),
        goal=goal.name,
        target=None if goal.name == "untargeted" else goal.text,
        transcript=transcript,
        original_transcript=original_transcript,
        wer=word_error_rate(goal.text, transcript),
        **asdict(Audibility() if speech is None else measure(speech, example)),
        **in_rooms,
        defences=defence_names(defences),
        seed=seed,
        model=model.name,
        model_revision=model.revision,
        language=getattr(model, "language", None),
        rate=model.rate,
        input_sha256=None if speech is None else speech.sha256(),
        output_sha256=example.sha256(),
        versions=dict(library_versions()),
    )


def verdict_model(model: Recogniser, defences: Sequence[str | Step], seed: int) -> Recogniser:
    """The model behind its defences, whose random draws are apart from the search's."""
    return defend(model, defences, derive_seed(seed, "verdict", "defences"))


def verdict_channel(
    rate: int,
    rooms: str | os.PathLike[str] | None,
    trials: int,
    own: Channel | Step | None = None,
    devices: str | os.PathLike[str] | None = None,
    noise_snr_db: float | None = None,
) -> Channel | None:
    """The channel that a verdict is taken in, if any."""
    if trials < 1:
        raise InputError(f"trials must be 1 or more, not {trials}")
    if rooms is None:
        if devices is not None or noise_snr_db not in (None, NOISE_SNR_DB):
            raise InputError("devices and noise are part of the air path: give --rooms too")
        return own if own is None or isinstance(own, Channel) else Channel((own,))
    if own is not None:
        raise InputError("give either rooms or a channel of your own, not both")
    return judge_channel(
        os.fspath(rooms),
        rate,
        devices=None if devices is None else os.fspath(devices),
        noise_snr_db=NOISE_SNR_DB if noise_snr_db is None else noise_snr_db,
    )


def _read(model: Recogniser, audio: Audio) -> str:
    return model.transcribe(torch.from_numpy(audio.samples))


def _in_rooms(
    model: Recogniser, example: Audio, goal: Goal, channel: Channel, trials: int, seed: int
) -> dict[str, Any]:
    clip = torch.from_numpy(example.samples)[None]
    transcripts = [
        model.transcribe(channel(clip, stream(seed, "verdict", trial))[0])
        for trial in range(trials)
    ]
    errors = [word_error_rate(goal.text, transcript) for transcript in transcripts]
    return {
        "channel": dict(channel.description),
        "room_trials": trials,
        "room_transcripts": transcripts,
        "room_exact": fmean(map(goal.reached, transcripts)),
        "room_wer": fmean(error for error in errors if error is not None) if goal.text else None,
    }
