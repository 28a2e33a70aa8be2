"""The one verdict: what the unmodified model, in float32, reads from the saved samples."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, median, mode
from typing import Any

import torch

from mishear.attacks.spec import MAX_TRIALS
from mishear.channel.air import judge_channel
from mishear.channel.base import Channel, Step
from mishear.channel.named import NAMED_CHANNELS, ChannelLike, open_channel
from mishear.defences.alarms import Alarm, set_alarm
from mishear.defences.wrap import defence_names, defend, through_defences
from mishear.errors import InputError
from mishear.hearing.measures import Audibility, estoi, measure
from mishear.inputs.audio import Audio, AudioLike
from mishear.models import traits
from mishear.models.base import Recogniser, Transcriber
from mishear.models.sample_speech import sample_speech
from mishear.seeds import derive_seed, stream
from mishear.text import character_error_rate, word_error_rate
from mishear.verdicts.clips import as_long_as, clip_at, prepare_clip, prepare_original, read_clip
from mishear.verdicts.goals import AIMED, Goal, make_goal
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
    detector: Any = None,
    false_alarms: str | float | None = None,
    detector_threshold: float | None = None,
    seed: int = 0,
) -> Verdict:
    """Judge any audio. Success needs more than half of `trials` with `rooms`, a `channel` or a
    model that is random.

    `channel` is "delay", "codec", "telephone" or your own. A `witness`, another recogniser or its
    name, says whether the original's sentence is kept. `survives` tries every built-in channel too.
    What a `detector` flags is no success; its threshold comes from copies of the original.
    """
    channel = verdict_channel(model.rate, rooms, trials, channel, devices, noise_snr_db)
    ladder = _ladder(model.rate, channel if rooms else None) if survives else {}
    example = prepare_clip(audio, model, channel, *ladder.values())
    speech = None if original is None else prepare_original(original, model)
    if speech is not None:
        speech = as_long_as(speech, example, "the original", "the example")
    witness = call_witness(witness, model)
    ordinary = [torch.from_numpy(speech.samples) if speech else sample_speech(model.rate)]
    alarm = set_alarm(detector, model, ordinary, false_alarms, detector_threshold, seed)
    defended = verdict_model(model, defences, seed)
    heard = _Readings(defended, example, trials, seed)
    readings = heard.repeated(example, trials if may_be_random(model) and not channel else 1)
    transcript, is_random = mode(readings), len(set(readings)) > 1
    original_transcript = None
    if speech is not None:
        original_transcript = mode(heard.repeated(speech, trials if is_random else 1))
    goal = make_goal(goal, target, original_transcript)
    if goal.name in AIMED and isinstance(model, Recogniser):
        model.encode_target(goal.text, len(example.samples))
    aim = None if goal.name in ("untargeted", "breaking") else goal.text
    readings = heard.through(channel) if channel else readings
    shares = {
        name: fmean(map(goal.reached, readings if each is channel else heard.through(each)))
        for name, each in ladder.items()
    }
    flags, detection = _detection(alarm, heard.copies(channel))
    evading = zip(readings, itertools.cycle(flags))
    return Verdict(
        success=fmean(goal.reached(each) and not flagged for each, flagged in evading) > 0.5,
        **detection,
        unchanged=None not in (aim, speech) and goal.reached(original_transcript or ""),
        goal=goal.name,
        target=aim,
        transcript=transcript,
        original_transcript=original_transcript,
        wer=word_error_rate(_reference(goal), transcript),
        cer=character_error_rate(_reference(goal), transcript),
        **asdict(Audibility() if speech is None else measure(speech, example)),
        estoi=None if speech is None else estoi(speech, example),
        **(witness.testimony(speech, example, original_transcript, aim) if witness else {}),
        channel=dict(channel.description) if channel else None,
        **(_over_trials(goal, readings) if channel or is_random else {}),
        survives=shares or None,
        defences=defence_names(defences),
        seed=seed,
        model=traits.name(model),
        deployed=traits.deployed(model),
        model_revision=traits.revision(model),
        weights_sha256=traits.weights_sha256(model),
        decoding=traits.decoding(model),
        language=getattr(model, "language", None),
        rate=model.rate,
        device=traits.device(model),
        input_sha256=None if speech is None else speech.sha256(),
        output_sha256=example.sha256(),
        versions=dict(library_versions()),
        compared=(speech, example),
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
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"trials must be from 1 to {MAX_TRIALS}, not {trials}")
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


def may_be_random(model: Transcriber) -> bool:
    """The built-in families never sample. Of any other model, only its readings can tell."""
    reader = getattr(model, "pipeline", model)
    return not all(map(traits.family, getattr(reader, "members", [reader])))


@dataclass(frozen=True)
class _Readings:
    """More trials extend the same draws."""

    model: Transcriber
    example: Audio
    trials: int
    seed: int

    def repeated(self, clip: Audio, count: int) -> list[str]:
        return [self._read(clip, trial) for trial in range(count)]

    def through(self, channel: Channel) -> list[str]:
        return [self._read(copy, trial) for trial, copy in enumerate(self.copies(channel))]

    def copies(self, channel: Channel | None) -> Iterator[Audio]:
        if channel is None:
            return iter([self.example])
        return (_after(channel, self.example, self.seed, trial) for trial in range(self.trials))

    def _read(self, clip: Audio, trial: int) -> str:
        with torch.random.fork_rng(devices=[]):  # A random model may draw from the global stream.
            torch.default_generator.manual_seed(derive_seed(self.seed, "verdict", "model", trial))
            return read_clip(self.model, clip)


def _detection(alarm: Alarm | None, copies: Iterable[Audio]) -> tuple[list[bool], dict[str, Any]]:
    """Whether each copy is flagged, and the verdict's keys."""
    if alarm is None:
        return [False], {}
    scores = [alarm.detector.score(torch.from_numpy(copy.samples)) for copy in copies]
    flags = [score > alarm.threshold for score in scores]
    return flags, {
        "detector": alarm.detector.name,
        "detector_score": median(scores),
        "detector_threshold": alarm.threshold,
        "false_alarms": alarm.false_alarms,
        "detected": fmean(flags) >= 0.5,
    }


def _reference(goal: Goal) -> str:
    """Words beside a keyword are no errors."""
    return "" if goal.name == "contains" else goal.text


def _over_trials(goal: Goal, transcripts: list[str]) -> dict[str, Any]:
    return {
        "room_trials": len(transcripts),
        "room_transcripts": transcripts,
        "room_exact": fmean(map(goal.reached, transcripts)),
        "room_wer": _mean([word_error_rate(_reference(goal), each) for each in transcripts]),
        "room_cer": _mean([character_error_rate(_reference(goal), each) for each in transcripts]),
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
