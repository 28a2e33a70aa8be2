"""A Whisper converted for CTranslate2, run by faster-whisper. It has no gradients: it judges."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from mishear.errors import InputError, first_line, import_extra
from mishear.models.base import require_finite
from mishear.models.decoding.generation import DecoderSetting, effective, recorded
from mishear.models.families.whisper.decoder import SETTINGS, language_code
from mishear.models.loading.hub import Location
from mishear.storage.digests import content_digest
from mishear.storage.files import file_sha256
from mishear.text import normalise

_SETTINGS = SETTINGS | {
    "hotwords": DecoderSetting(str, ""),
    "compute_type": DecoderSetting(str),
    "vad_filter": DecoderSetting(bool, False),
}
del _SETTINGS["zero_padding"]  # faster-whisper knows no other.
_THEIR_NAMES = {
    "num_beams": "beam_size",
    "prompt": "initial_prompt",
    "logprob_threshold": "log_prob_threshold",
}
_FILES = ("model.bin", "config.json", "tokenizer.json", "preprocessor_config.json")


class CTranslate2Whisper:
    """Decodes as the float32 model does by default: greedily, and without timestamps."""

    family = "whisper"
    revision = None
    max_samples = None  # faster-whisper moves its own window along.
    decode_keys = tuple(_SETTINGS)
    searched_with: ClassVar = {"zero_padding": True}

    def __init__(
        self, location: Location, *, language: str | None, device: torch.device | None
    ) -> None:
        """On the CPU unless it is given a GPU: it needs CUDA libraries that torch may not bring."""
        self.name = location.name
        self.device = device if device and device.type == "cuda" else torch.device("cpu")
        if not location.is_folder:
            raise InputError(
                f"{self.name} is a CTranslate2 model: download it with "
                f"`hf download {self.name} --local-dir FOLDER`, and give the folder"
            )
        if not location.file("tokenizer.json"):  # faster-whisper would take whisper-tiny's.
            raise InputError(
                f"{self.name} has no tokenizer.json: copy it from the model that was converted, "
                "or convert with --copy_files tokenizer.json preprocessor_config.json"
            )
        self._model = self._load("default")
        self._digest = content_digest(
            [file_sha256(each) for each in map(location.file, _FILES) if each]
        )
        bands = self._model.model.n_mels
        if len(self._model.feature_extractor.mel_filters) != bands:
            raise InputError(
                f"{self.name} reads {bands} mel bands: copy the preprocessor_config.json of the "
                "model that was converted"
            )
        self.rate: int = self._model.feature_extractor.sampling_rate
        self.language = language_code(language, self._model.supported_languages, self.name)
        self._settings = effective(_SETTINGS, None, {})

    @property
    def weights_sha256(self) -> str:
        return self._digest

    @property
    def decoding(self) -> dict[str, Any]:
        return recorded(_SETTINGS, self._settings) | {
            "compute_type": self._model.model.compute_type
        }

    def with_decoding(self, settings: Mapping[str, Any]) -> Self:
        changed = copy.copy(self)
        changed._settings = effective(_SETTINGS, None, {**self._settings, **settings})
        if changed._settings["task"] not in ("transcribe", "translate"):
            raise InputError("the decoder's task must be transcribe or translate")
        if settings.get("compute_type") not in (None, self._model.model.compute_type):
            changed._model = self._load(settings["compute_type"])
        return changed

    def transcribe(self, clip: Tensor) -> str:
        options = {_THEIR_NAMES.get(key, key): value for key, value in self._settings.items()}
        del options["compute_type"]
        options["without_timestamps"] = not options.pop("return_timestamps")
        options["initial_prompt"] = options["initial_prompt"] or None
        try:
            segments, _ = self._model.transcribe(
                clip.detach().float().numpy(), self.language, temperature=0.0, **options
            )
            read = list(segments)
        except ValueError as error:  # Such as a prompt and max_new_tokens that do not fit.
            raise InputError(f"{self.name} cannot decode so: {error}") from error
        except RuntimeError as error:  # It loads the GPU's libraries only now.
            raise self._failure(error) from error
        require_finite(torch.tensor([each.avg_logprob for each in read])[:, None], self.name)
        return normalise("".join(each.text for each in read))

    def speech_spans(self, clip: Tensor) -> list[tuple[int, int]]:
        """The samples that its voice filter lets through."""
        if not self._settings["vad_filter"]:
            return [(0, len(clip))]
        from faster_whisper.vad import get_speech_timestamps

        return [(each["start"], each["end"]) for each in get_speech_timestamps(clip.numpy())]

    def _load(self, compute_type: str) -> Any:
        library = import_extra("faster_whisper", "ctranslate2", f"the folder {self.name}")
        try:
            return library.WhisperModel(
                self.name,
                device=self.device.type,
                device_index=self.device.index or 0,
                compute_type=compute_type,
                cpu_threads=torch.get_num_threads(),
            )
        except (ValueError, RuntimeError) as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> InputError:
        advice = ": try --device cpu" if self.device.type == "cuda" else ""
        return InputError(f"CTranslate2 cannot run {self.name} ({first_line(error)}){advice}")
