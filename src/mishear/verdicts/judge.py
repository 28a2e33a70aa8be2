"""The one verdict: what the unmodified model, in float32, reads from the saved samples."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import torch

from mishear.channel.air import judge_channel
from mishear.channel.base import Channel, Step
from mishear.channel.named import NAMED_CHANNELS, ChannelLike, open_channel
from mishear.defences.wrap import defence_names, defend, through_defences
from mishear.errors import InputError
from mishear.hearing.measures import Audibility, estoi, measure
from mishear.inputs.audio import Audio, AudioLike
from mishear.models import traits
from mishear.models.base import Recogniser, Transcriber
from mishear.seeds import derive_seed, stream
from mishear.text import character_error_rate, word_error_rate
from mishear.verdicts.clips import as_long_as, clip_at, prepare_clip, prepare_original, read_clip
from mishear.verdicts.goals import Goal, make_goal
from mishear.verdicts.results import Verdict, library_versions
from mishear.verdicts.windows import transcribe_recording
from mishear.verdicts.witness import WitnessLike, call_witness

NOISE_SNR_DB = 30.0


def transcribe(model: Transcriber, audio: AudioLike) -> str:
    """What the model reads, normalised. A long file is read a window at a time."""
    return transcribe_recording(model, audio)


def check(
    model: Transcriber,
    audio: AudioLike,
    target: str | None = None,
    *,
    original: AudioLike | None = None,
    goal: str | Goal = "target",
    rooms: str | os.PathLike[str] | None = None,
    trials: int = 10,
    devices: str | os.PathLike[str] | None = None,
    noise_snr_db: float | None = None,
    channel: ChannelLike | None = None,
    defences: Sequence[str | Step] = (),
    witness: WitnessLike = None,
    survives: bool = False,
    seed: int = 0,
) -> Verdict:
    """Judge any audio. With `rooms` or a `channel`, success needs more than half of `trials`.

    `channel` is "delay", "codec", "telephone" or your own. A `witness`, another recogniser or its
    name, says whether the original's sentence is kept. `survives` tries every built-in channel too.
    """
    channel = verdict_channel(model.rate, rooms, trials, channel, devices, noise_snr_db)
    ladder = _ladder(model.rate, channel if rooms else None) if survives else {}
    example = prepare_clip(audio, model, channel, *ladder.values())
    speech = None if original is None else prepare_original(original, model)
    if speech is not None:
        speech = as_long_as(speech, example, "the original", "the example")
    witness = call_witness(witness, model)
    defended = verdict_model(model, defences, seed)
    original_transcript = None if speech is None else read_clip(defended, speech)
    goal = make_goal(goal, target, original_transcript)
    if goal.name == "target" and isinstance(model, Recogniser):
        model.encode_target(goal.text, len(example.samples))
    testimony = witness.testimony(speech, example) if witness else {}
    transcript = read_clip(defended, example)
    tried = _Trials(defended, example, goal, trials, seed)
    heard = tried.through(channel) if channel else {}
    shares = {
        name: (heard if each is channel else tried.through(each))["room_exact"]
        for name, each in ladder.items()
    }
    return Verdict(
        success=heard["room_exact"] > 0.5 if channel else goal.reached(transcript),
        goal=goal.name,
        target=None if goal.name in ("untargeted", "breaking") else goal.text,
        transcript=transcript,
        original_transcript=original_transcript,
        wer=word_error_rate(goal.text, transcript),
        cer=character_error_rate(goal.text, transcript),
        **asdict(Audibility() if speech is None else measure(speech, example)),
        estoi=None if speech is None else estoi(speech, example),
        **testimony,
        **heard,
        survives=shares or None,
        defences=defence_names(defences),
        seed=seed,
        model=traits.name(model),
        model_revision=traits.revision(model),
        weights_sha256=traits.weights_sha256(model),
        decoding=traits.decoding(model),
        language=getattr(model, "language", None),
        rate=model.rate,
        input_sha256=None if speech is None else speech.sha256(),
        output_sha256=example.sha256(),
        versions=dict(library_versions()),
    )


def as_heard(
    audio: AudioLike,
    rate: int,
    channel: Channel | None,
    defences: Sequence[str | Step],
    seed: int,
    trial: int,
) -> Audio:
    """What `check` gives a model of `rate` in one trial, counted from 0."""
    clip = clip_at(audio, rate)
    if channel:
        clip = _after(channel, clip, seed, trial)
    if not defences:
        return clip
    samples = torch.from_numpy(clip.samples)
    return Audio(through_defences(samples, rate, defences, _defence_seed(seed)).numpy(), rate)


def verdict_model(model: Transcriber, defences: Sequence[str | Step], seed: int) -> Recogniser:
    """The model behind its defences, whose random draws are apart from the search's."""
    return defend(model, defences, _defence_seed(seed))


def _defence_seed(seed: int) -> int:
    return derive_seed(seed, "verdict", "defences")


def verdict_channel(
    rate: int,
    rooms: str | os.PathLike[str] | None,
    trials: int,
    own: ChannelLike | None = None,
    devices: str | os.PathLike[str] | None = None,
    noise_snr_db: float | None = None,
) -> Channel | None:
    """The channel that a verdict is taken in, if any."""
    if trials < 1:
        raise InputError(f"trials must be 1 or more, not {trials}")
    if rooms is None:
        if devices is not None or noise_snr_db not in (None, NOISE_SNR_DB):
            raise InputError("devices and noise are part of the air path: give --rooms too")
        return None if own is None else open_channel(own, rate)
    if own is not None:
        raise InputError("give either rooms or a channel, not both")
    return judge_channel(
        os.fspath(rooms),
        rate,
        devices=None if devices is None else os.fspath(devices),
        noise_snr_db=NOISE_SNR_DB if noise_snr_db is None else noise_snr_db,
    )


@dataclass(frozen=True)
class _Trials:
    """An example's readings after a channel. More trials extend the same draws."""

    model: Transcriber
    example: Audio
    goal: Goal
    count: int
    seed: int

    def through(self, channel: Channel) -> dict[str, Any]:
        clips = (_after(channel, self.example, self.seed, trial) for trial in range(self.count))
        transcripts = [read_clip(self.model, clip) for clip in clips]
        return {
            "channel": dict(channel.description),
            "room_trials": self.count,
            "room_transcripts": transcripts,
            "room_exact": fmean(map(self.goal.reached, transcripts)),
            "room_wer": _mean([word_error_rate(self.goal.text, each) for each in transcripts]),
            "room_cer": _mean([character_error_rate(self.goal.text, each) for each in transcripts]),
        }


def _after(channel: Channel, example: Audio, seed: int, trial: int) -> Audio:
    with torch.no_grad():
        heard = channel(torch.from_numpy(example.samples)[None], stream(seed, "verdict", trial))
    return Audio(heard[0].numpy(), example.rate)


def _mean(error_rates: list[float | None]) -> float | None:
    known = [rate for rate in error_rates if rate is not None]
    return fmean(known) if known else None


def _ladder(rate: int, rooms: Channel | None) -> dict[str, Channel]:
    """The channels of `survives`."""
    named = {name: open_channel(name, rate) for name in NAMED_CHANNELS}
    return named | {"rooms": rooms or judge_channel("simulated", rate)}
