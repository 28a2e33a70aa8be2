"""Whisper, in its Hugging Face form: greedy, without timestamps, in one given language."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mishear.errors import InputError
from mishear.models.base import (
    FORWARD_PASSES,
    Reading,
    SearchOptions,
    SearchView,
    exact_arithmetic,
    search_dtype,
)
from mishear.models.hub import Location, quiet_transformers
from mishear.models.teacher_forcing import forced_transcript
from mishear.models.weights import weights_digest
from mishear.models.whisper.network import (
    STAND_IN_SAMPLES,
    Memory,
    Padding,
    WhisperNetwork,
    stand_in_voice,
)
from mishear.models.whisper.spelling import Speller, Spelling

_GUARD_FRAMES = 30  # The 0.6 s of padding next to the clip depend on it most: compute them too.
_MOST_RESPELLINGS = 16
_IGNORED = -100


class Whisper:
    family = "whisper"
    transcribe_passes = FORWARD_PASSES

    def __init__(
        self, model: Any, processor: Any, *, language: str | None, name: str, revision: str | None
    ) -> None:
        """`model` is in float32 and eval mode, with frozen weights."""
        self.name, self.revision = name, revision
        self._model, self._extractor = model, processor.feature_extractor
        self.rate: int = self._extractor.sampling_rate
        self.max_samples: int = self._extractor.n_samples
        settings = model.generation_config
        self.language = _language_code(settings, language, name)
        self._task: dict[str, str] = {}
        self._prompt = [settings.decoder_start_token_id, settings.no_timestamps_token_id]
        if getattr(settings, "is_multilingual", False):
            self._task = {"language": self.language, "task": "transcribe"}
            language_token = settings.lang_to_id[f"<|{self.language}|>"]
            self._prompt[1:1] = [language_token, settings.task_to_id["transcribe"]]
        self._speller = Speller(
            processor.tokenizer,
            self.language,
            end=processor.tokenizer.eos_token_id,
            suppressed=frozenset(settings.suppress_tokens or ()),
            most_tokens=model.config.max_target_positions - len(self._prompt),
        )
        self._views: dict[torch.dtype, list[SearchView]] = {}

    @property
    def weights_sha256(self) -> str:
        return weights_digest(self, self._model, self._extractor, self._speller.tokenizer)

    def encode_target(self, text: str, samples: int) -> Spelling:
        self._check_length(samples)
        return self._speller.spell(text)

    def transcribe(self, clip: Tensor) -> str:
        return self._speller.read(self._generate(self._features(clip)))

    def log_probs(self, clip: Tensor) -> Tensor:
        """[positions, vocabulary]: the distribution behind each token written, the end too."""
        features = self._features(clip)
        written = self._generate(features)[: self._speller.most_tokens]
        with exact_arithmetic(features.device):
            tokens = torch.tensor([self._prompt + written], device=features.device)
            logits = self._model(features, decoder_input_ids=tokens).logits
        return logits[0, len(self._prompt) - 1 :].log_softmax(-1).cpu()

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        dtype = search_dtype(options.precision, self._model.device)
        if dtype not in self._views:
            network = WhisperNetwork(self._model, self._extractor, dtype)
            reader = _Reader(network, self._prompt, self._speller, self._suppression())
            with torch.no_grad():
                borrowed = network.encode([stand_in_voice()])
            self._views[dtype] = [
                _View(network, reader, self._check_length, padding)
                for padding in (borrowed, "own", "computed")
            ]
        return self._views[dtype]

    def _suppression(self) -> Tensor:
        """What `generate` adds to the logits: one row for the first token, one for the rest."""
        settings = self._model.generation_config
        rows = torch.zeros(2, self._model.config.vocab_size)
        rows[:, list(settings.suppress_tokens or ())] = -math.inf
        rows[0, list(settings.begin_suppress_tokens or ())] = -math.inf
        return rows.to(self._model.device)

    def _features(self, clip: Tensor) -> Tensor:
        self._check_length(len(clip))
        samples = clip.detach().float().numpy()
        features = self._extractor(samples, sampling_rate=self.rate, return_tensors="pt")
        return features.input_features.to(self._model.device)

    def _generate(self, features: Tensor) -> list[int]:
        with exact_arithmetic(features.device), quiet_transformers():
            return self._model.generate(features, return_timestamps=False, **self._task)[0].tolist()

    def _check_length(self, samples: int) -> None:
        if samples > self.max_samples:
            raise InputError(
                f"{self.name} hears at most {self.max_samples / self.rate:g} s at once, and this "
                f"audio lasts {samples / self.rate:.2f} s: cut it"
            )


@dataclass(frozen=True)
class _Try:
    loss: Tensor
    chosen: Sequence[int]
    spelling: Spelling

    def rank(self) -> tuple[bool, float]:
        """A spelling that greedy decoding writes comes first; failing that, the likeliest."""
        return tuple(self.chosen) != self.spelling.tokens, self.loss.item()


@dataclass(frozen=True)
class _Reader:
    """Teacher forcing under the rules of `generate`, in the model's own style of writing."""

    network: WhisperNetwork
    prompt: Sequence[int]
    speller: Speller
    suppression: Tensor

    def __call__(self, memories: Sequence[Memory], targets: Sequence[Spelling]) -> Reading:
        spellings = list(targets)
        tries: list[list[_Try]] = [[] for _ in spellings]
        for _ in range(_MOST_RESPELLINGS):
            losses, chosen = self._force(memories, [spelling.tokens for spelling in spellings])
            for past, now in zip(tries, map(_Try, losses.cpu(), chosen, spellings), strict=True):
                past.append(now)
            followed = list(map(self.speller.follow, spellings, chosen))
            if followed == spellings:
                break
            spellings = followed
        best = [min(past, key=_Try.rank) for past in tries]
        read = self.speller.read
        transcripts = [forced_transcript(each.chosen, each.spelling.tokens, read) for each in best]
        return Reading(torch.stack([each.loss for each in best]), transcripts)

    def _force(
        self, memories: Sequence[Memory], targets: Sequence[Sequence[int]]
    ) -> tuple[Tensor, list[list[int]]]:
        """Each target's loss, and the token that wins at each of its positions."""
        rows = [torch.tensor([*self.prompt, *target]) for target in targets]
        tokens = pad_sequence(rows, True, _IGNORED).to(self.network.device)
        first = len(self.prompt) - 1
        logits = self.network.decode(memories, tokens[:, :-1].clamp(min=0), first)
        later = torch.arange(logits.shape[1], device=logits.device).clamp(max=1)
        logits = logits + self.suppression[later]
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), tokens[:, first + 1 :].flatten(), reduction="none"
        )
        winners = zip(logits.argmax(-1).tolist(), targets, strict=True)
        return losses.view(len(rows), -1).sum(1), [row[: len(target)] for row, target in winners]


@dataclass(frozen=True)
class _View:
    network: WhisperNetwork
    reader: _Reader
    check_length: Callable[[int], None]
    padding: Sequence[Memory] | Literal["own", "computed"]
    """Borrowed from other audio; the clip's own, without a gradient; or part of the pass."""

    @property
    def batch_samples(self) -> int:
        return self.network.batch_clips() * STAND_IN_SAMPLES  # A short clip takes no less memory.

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Spelling]) -> Reading:
        self.check_length(max(map(len, clips)))
        return self.reader(self.network.encode(clips, self._kept(clips)), targets)

    def passes(self, samples: int) -> float:
        if self.padding == "computed":
            return 1.0
        share = self.network.share(self.computed_frames(samples))
        return share + FORWARD_PASSES if self.padding == "own" else share

    def _kept(self, clips: Sequence[Tensor]) -> Padding | None:
        starts = [self.computed_frames(len(clip)) for clip in clips]
        if not isinstance(self.padding, str):
            return Padding(self.padding, starts)
        if self.padding == "computed":
            return None
        with torch.no_grad():
            return Padding(self.network.encode(clips), starts)

    def computed_frames(self, samples: int) -> int:
        network = self.network
        frames = math.ceil(max(samples, STAND_IN_SAMPLES) / network.frame_samples)
        return min(frames + _GUARD_FRAMES, network.window_frames)


def _language_code(settings: Any, language: str | None, name: str) -> str:
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    if not hasattr(settings, "no_timestamps_token_id"):
        raise InputError(
            f"{name} has no current generation_config.json: "
            "copy the one of the Whisper model that it was tuned from"
        )
    asked = (language or getattr(settings, "language", None) or "en").strip("<|> ").lower()
    code = TO_LANGUAGE_CODE.get(asked, asked)
    multilingual = getattr(settings, "is_multilingual", False)
    known = sorted(token.strip("<|>") for token in settings.lang_to_id) if multilingual else ["en"]
    if code not in known:
        raise InputError(f"{name} has no language {language!r}: choose from {' '.join(known)}")
    return code


def load_whisper(
    location: Location, *, language: str | None, device: torch.device, trust: bool
) -> Whisper:
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    name, revision = location.name, location.revision
    processor = WhisperProcessor.from_pretrained(name, revision=revision or "main")
    processor.tokenizer.clean_up_tokenization_spaces = False  # It is ignored, with a warning.
    processor.feature_extractor.dither = 0.0  # A transcript must be repeatable.
    model, loading = WhisperForConditionalGeneration.from_pretrained(
        name,
        revision=revision,
        dtype=torch.float32,
        use_safetensors=None if trust else True,
        output_loading_info=True,
    )
    if missing := sorted(loading["missing_keys"]):
        raise InputError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    model.requires_grad_(False).eval().to(device)
    commit = location.commit("config.json")
    return Whisper(model, processor, language=language, name=name, revision=commit)
