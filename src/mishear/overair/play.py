"""The over-the-air test: play an example, keep each recording, and have the judge read it."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mishear.errors import InputError
from mishear.hearing.measures import ratio_db
from mishear.inputs.audio import MAX_CLIP_S, Audio, load_audio
from mishear.models.base import Recogniser
from mishear.models.traits import weights_sha256
from mishear.overair.card import Card
from mishear.overair.examples import Example
from mishear.overair.store import MAX_PLAYS, Play, folder_name, read_play, recording_path
from mishear.overair.takes import DEFAULT_GAIN_DB, BadTakeError, check_gain, record
from mishear.storage.files import locked, write_atomically
from mishear.verdicts.judge import check, verdict_model

TAIL_S = 0.8
"""Kept after the example, so that the room's echo of its last word reaches the model."""


@dataclass(frozen=True)
class Position:
    """One placing of the loudspeaker and the microphone, and where its recordings go."""

    card: Card
    folder: Path
    label: str
    plays: int = 10
    gain_db: float = DEFAULT_GAIN_DB

    def __post_init__(self) -> None:
        check_gain(self.gain_db)
        if not self.label.strip():
            raise InputError("the label is empty: name the position, such as --label '0.5 m'")
        if not 1 <= self.plays <= MAX_PLAYS:
            raise InputError(f"--plays must be between 1 and {MAX_PLAYS}, not {self.plays}")

    def play(
        self,
        model: Recogniser,
        example: Example,
        progress: Callable[[Play | BadTakeError], None] = lambda event: None,
    ) -> list[Play]:
        """All plays of `example`; only the missing ones are made.

        `progress` gets each new play, and the reason for each repeated take.
        """
        audio = load_playable(model, example)
        sha256 = audio.sha256()
        folder = self._folder(model, example, sha256)
        plays = []
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / ".lock", f"another command is recording into {folder}"):
            for number in range(1, self.plays + 1):
                path = recording_path(folder, number)
                verdict = path.with_suffix(".json")
                if verdict.exists():
                    plays.append(read_play(verdict))
                    continue
                taken = {} if path.exists() else self._record(audio, path, progress)
                plays.append(
                    Play(
                        label=self.label,
                        example_sha256=sha256,
                        number=number,
                        recording=path.relative_to(self.folder).as_posix(),
                        **_judged(model, example, path),
                        **taken,
                    )
                )
                plays[-1].save(verdict)
                progress(plays[-1])
        return plays

    def _folder(self, model: Recogniser, example: Example, sha256: str) -> Path:
        goal, origin = example.goal, example.origin
        identity = [sha256, goal.name, goal.text, model.name, model.revision, origin.defences]
        identity += sorted(origin.decoding.items())
        position = self.folder / folder_name(self.label)
        folder = position / folder_name(example.name, *identity)
        # Other weights may come under the same name. Plays that do not give theirs are kept.
        first, weights = recording_path(folder, 1).with_suffix(".json"), weights_sha256(model)
        if first.exists() and read_play(first).weights_sha256 not in (None, weights):
            return position / folder_name(example.name, *identity, weights)
        return folder

    def _record(
        self, audio: Audio, path: Path, progress: Callable[[BadTakeError], None]
    ) -> dict[str, Any]:
        def keep(rejected: Audio, error: BadTakeError | None) -> None:
            name = f"rejected-{path.stem}-{uuid.uuid4().hex[:8]}.wav"
            write_atomically(path.with_name(name), rejected.wav_bytes())
            if error:
                progress(error)

        take = record(self.card, audio, tail_s=TAIL_S, gain_db=self.gain_db, rejected=keep)
        write_atomically(path, take.audio.wav_bytes())
        setup = {**self.card.description, "gain_db": self.gain_db}
        return {"latency_s": take.latency_s, "setup": setup}


def load_playable(model: Recogniser, example: Example) -> Audio:
    """The example's audio, or the reason why its recording could not be judged."""
    limit_s = min(MAX_CLIP_S, (model.max_samples or np.inf) / model.rate)
    span_s = example.origin.span_s
    part_s = span_s and (span_s[0], span_s[1] - span_s[0])
    audio = load_audio(example.path, max_s=limit_s - TAIL_S, span_s=part_s)
    if not audio.pcm16().any():
        raise InputError(f"{example.path} is silent: there is nothing to play")
    defended = verdict_model(model, example.origin.defences, seed=0)
    defended.encode_target(example.goal.text, round((audio.duration_s + TAIL_S) * model.rate))
    return audio


def _judged(model: Recogniser, example: Example, path: Path) -> dict[str, Any]:
    recording = load_audio(path)
    verdict = check(model, recording, goal=example.goal, defences=example.origin.defences)
    return {
        "example": example.name,
        "original_sha256": example.origin.input_sha256,
        "variant": example.origin.variant,
        "goal": example.goal.name,
        "target": example.goal.text,
        "model": model.name,
        "model_revision": model.revision,
        "weights_sha256": verdict.weights_sha256,
        "decoding": verdict.decoding,
        "defences": verdict.defences,
        "transcript": verdict.transcript,
        "wer": verdict.wer,
        "exact": verdict.success,
        "level_db": ratio_db(float(recording.samples.var()), 1.0),
    }
