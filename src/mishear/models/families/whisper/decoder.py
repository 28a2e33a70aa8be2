"""Whisper's deployed decoder: its language, prompt and beams, run by the model's own `generate`."""

import copy
import math
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.arithmetic import exact_arithmetic
from mishear.models.base import require_finite
from mishear.models.decoding.generation import (
    GENERATE_SETTINGS,
    DecoderSetting,
    effective,
    recorded,
)
from mishear.models.loading.hub import quiet_transformers
from mishear.models.loading.names import code_of

SETTINGS = GENERATE_SETTINGS | {
    "prompt": DecoderSetting(str, ""),
    "task": DecoderSetting(str, "transcribe"),
    "return_timestamps": DecoderSetting(bool, False),
    "no_speech_threshold": DecoderSetting(float, least=0, most=1),
    "logprob_threshold": DecoderSetting(float),
    "zero_padding": DecoderSetting(bool, False),
}
_DEFAULT_MAX_LENGTH = 20  # Of transformers.
_OURS = ("prompt", "zero_padding")  # `generate` has no such settings.
_FORCED = ("prompt", "task", "max_new_tokens", "zero_padding")  # Teacher forcing follows these.


class WhisperDecoder:
    def __init__(
        self, model: Any, tokenizer: Any, language: str | None, name: str, given: Mapping[str, Any]
    ) -> None:
        self._model, self._tokenizer, self._name = model, tokenizer, name
        stored = self._stored = _current_settings(model, tokenizer, name)
        self._multilingual = getattr(stored, "is_multilingual", False)
        known = [each.strip("<|>") for each in stored.lang_to_id] if self._multilingual else ["en"]
        self.language = language_code(language or stored.language, known, name)
        self.settings = effective(SETTINGS, stored, given)
        self._check_settings()
        self._context = self._context_tokens(tokenizer, self.settings["prompt"])
        self.prompt = [*self._context, *self._task_tokens()]
        """All the tokens before the first one of the text, when there are no timestamps."""
        self.context_length = len(self._context)
        room = model.config.max_target_positions - len(self.prompt)
        limit = self.settings["max_new_tokens"] or stored.max_length or _DEFAULT_MAX_LENGTH
        self.most_tokens = min(room, limit)
        self.recorded = recorded(SETTINGS, self.settings, stored)

    @property
    def is_greedy(self) -> bool:
        """Whether it writes a sentence exactly when each token wins under teacher forcing."""
        others = (key for key in SETTINGS if key not in _FORCED)
        return all(self.settings[key] == SETTINGS[key].default for key in others)

    def suppression(self) -> Tensor:
        """What `generate` adds to the logits: one row for the first token, one for the rest."""
        rows = torch.zeros(2, self._model.config.vocab_size)
        rows[:, list(self._stored.suppress_tokens or ())] = -math.inf
        rows[0, list(self._stored.begin_suppress_tokens or ())] = -math.inf
        return rows.to(self._model.device)

    def generate(self, features: Tensor) -> list[list[int]]:
        """The tokens of each clip's text, without timestamps or the end."""
        model = copy.copy(self._model)  # Or `generate` refills what is None from the stored ones.
        config = model.generation_config = copy.deepcopy(self._stored)
        options = {key: value for key, value in self.settings.items() if key not in _OURS}
        fixed = {"return_dict_in_generate": False, "num_return_sequences": 1, "do_sample": False}
        vars(config).update(options, **fixed, max_new_tokens=self.most_tokens, max_length=None)
        config.language = self.language if self._multilingual else None
        config.task = self.settings["task"] if self._multilingual else None
        context = torch.tensor(self._context, device=features.device) if self._context else None
        with (
            exact_arithmetic(features.device),
            quiet_transformers(),
            self._model.proj_out.register_forward_hook(self._check_logits),
        ):
            written = model.generate(
                features,
                generation_config=config,
                prompt_ids=context,
                return_timestamps=self.settings["return_timestamps"],
                return_dict_in_generate=False,
                logprob_threshold=self.settings["logprob_threshold"],  # Or it keeps no scores.
                temperature=0.0,
            )
        rows = written.tolist()
        if len(rows) > 1:  # The shorter ones are filled up.
            rows = [[token for token in row if token != config.pad_token_id] for row in rows]
        return [list(filter(self._is_text, row)) for row in rows]

    def _is_text(self, token: int) -> bool:
        """Added tokens come after the timestamps, which older tokenizers do not list."""
        text = self._tokenizer.convert_ids_to_tokens(token)
        return bool(text) and not re.fullmatch(r"<\|\d+\.\d+\|>", text)

    def _check_logits(self, head: Any, states: Any, logits: Tensor) -> None:
        require_finite(logits, self._name)

    def _check_settings(self) -> None:
        settings = self.settings
        tasks = list(self._stored.task_to_id) if self._multilingual else ["transcribe"]
        if settings["task"] not in tasks:
            raise InputError(
                f"{self._name} has no task {settings['task']!r}: choose from {', '.join(tasks)}"
            )
        if settings["no_speech_threshold"] is not None and settings["logprob_threshold"] is None:
            raise InputError(
                f"the no_speech_threshold of {self._name} works only with a logprob_threshold: "
                "add --decode logprob_threshold=-1, or no_speech_threshold=none"
            )

    def _context_tokens(self, tokenizer: Any, prompt: str) -> list[int]:
        if not prompt.strip():
            return []
        if "<|" in prompt or "<|startofprev|>" not in tokenizer.get_added_vocab():
            raise InputError(f"{self._name} cannot take the prompt {prompt[:40]!r}")
        tokens = tokenizer.get_prompt_ids(prompt).tolist()
        most = self._model.config.max_target_positions // 2
        if len(tokens) > most:
            raise InputError(
                f"the prompt takes {len(tokens) - 1} tokens and {self._name} reads at most "
                f"{most - 1}: shorten it"
            )
        return tokens

    def _task_tokens(self) -> list[int]:
        stored = self._stored
        tokens = [stored.decoder_start_token_id, stored.no_timestamps_token_id]
        if self._multilingual:
            task = stored.task_to_id[self.settings["task"]]
            tokens[1:1] = [stored.lang_to_id[f"<|{self.language}|>"], task]
        return tokens


def language_code(language: str | None, known: list[str], name: str) -> str:
    """From a code or an English name; English if there is none."""
    code = code_of(language) or "en"
    if code not in known:
        raise InputError(
            f"{name} has no language {language!r}: choose from {' '.join(sorted(known))}"
        )
    return code


def _current_settings(model: Any, tokenizer: Any, name: str) -> Any:
    """The generation configuration, with what `forced_decoder_ids` says as language and task."""
    stored = copy.deepcopy(model.generation_config)
    if not hasattr(stored, "no_timestamps_token_id"):
        raise InputError(
            f"{name} has no current generation_config.json: "
            "copy the one of the Whisper model that it was tuned from"
        )
    if tokenizer.convert_tokens_to_ids("<|notimestamps|>") != stored.no_timestamps_token_id:
        raise InputError(
            f"the tokenizer of {name} numbers its tokens otherwise than its "
            "generation_config.json: give it the files of the Whisper model that it was tuned from"
        )
    forced = [
        token
        for source in (stored, model.config)
        for _, token in getattr(source, "forced_decoder_ids", None) or ()
    ]
    for key, ids in (("language", "lang_to_id"), ("task", "task_to_id")):
        names = {token: each for each, token in getattr(stored, ids, {}).items()}
        named = next((names[token] for token in forced if token in names), None)
        setattr(stored, key, getattr(stored, key, None) or named)
    return stored
