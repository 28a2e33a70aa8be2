"""Whisper, in its Hugging Face form, in one given language."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.arithmetic import exact_arithmetic
from mishear.models.base import FORWARD_PASSES, SearchOptions, SearchView, search_dtype
from mishear.models.decoding.view import DecodingView
from mishear.models.families.whisper.decoder import SETTINGS, WhisperDecoder
from mishear.models.families.whisper.network import (
    WhisperNetwork,
    batch_frames,
    multiplications,
    stand_in_voice,
    zero_padded,
)
from mishear.models.families.whisper.readers import ForcedReader
from mishear.models.families.whisper.spelling import Speller, Spelling
from mishear.models.families.whisper.trained_part import WhisperEncoder
from mishear.models.families.whisper.views import WhisperView
from mishear.models.families.whisper.whole_network import WholeNetwork
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.altered import is_altered
from mishear.models.networks.network import PretrainedModel


class Whisper(PretrainedModel):
    architectures: ClassVar = {"WhisperForConditionalGeneration": "AutoModelForSpeechSeq2Seq"}
    trained_part = WhisperEncoder
    decode_keys = tuple(SETTINGS)

    def __init__(self, parts: Pretrained) -> None:
        """Takes its parts over. The network is in eval mode, with frozen weights."""
        super().__init__(parts)
        model, extractor, tokenizer = self.stock_parts
        self._extractor, self._tokenizer = extractor, tokenizer
        tokenizer.clean_up_tokenization_spaces = False  # It is ignored, with a warning.
        extractor.dither = 0.0  # A transcript must be repeatable.
        self.max_samples: int = extractor.n_samples
        if extractor.feature_size != model.config.num_mel_bins:
            raise InputError(
                f"{self.name} reads {model.config.num_mel_bins} mel bands, and its feature "
                f"extractor makes {extractor.feature_size}: give it the one it was trained with"
            )
        self._altered = is_altered(model)
        self._networks: dict[tuple[torch.dtype, bool], tuple[WhisperNetwork, Any]] = {}
        self._use(WhisperDecoder(model, tokenizer, self.language, self.name, {}))

    @property
    def decoding(self) -> dict[str, Any]:
        return dict(self._decoder.recorded)

    @property
    def transcribe_passes(self) -> float:
        """A forward run, in which each beam has a decoder of its own."""
        config, beams = self.stock.config, self._decoder.settings["num_beams"]
        ours = multiplications(config, context=self._decoder.context_length, beams=beams)
        return FORWARD_PASSES * ours / multiplications(config)

    def with_decoding(self, settings: Mapping[str, Any]) -> Self:
        given, changed = {**self._decoder.settings, **settings}, copy.copy(self)
        changed._use(WhisperDecoder(self.stock, self._tokenizer, self.language, self.name, given))
        return changed

    def encode_target(self, text: str, samples: int) -> Spelling:
        self._check_length(samples)
        return self._speller.spell(text)

    def own_target(self, clip: Tensor) -> Spelling:
        """What it writes for `clip`, token for token: a target for one run of the decoder."""
        written = self._decoder.generate(self._features(clip))[0][: self._decoder.most_tokens - 1]
        return Spelling(self._speller.read(written), (*written, self._speller.end), fixed=True)

    def transcribe(self, clip: Tensor) -> str:
        return self._speller.read(self._decoder.generate(self._features(clip))[0])

    @property
    def batches(self) -> bool:
        return self._decoder.is_greedy and self._batch_clips() > 0

    def transcribe_many(self, clips: Sequence[Tensor]) -> list[str]:
        features = torch.cat([self._features(clip) for clip in clips])
        written = map(self._decoder.generate, features.split(max(1, self._batch_clips())))
        return [self._speller.read(row) for rows in written for row in rows]

    def log_probs(self, clip: Tensor) -> Tensor:
        """[positions, vocabulary]: the distribution behind each token written, the end too."""
        features, prompt = self._features(clip), self._decoder.prompt
        written = self._decoder.generate(features)[0][: self._decoder.most_tokens]
        with exact_arithmetic(features.device):
            tokens = torch.tensor([prompt + written], device=features.device)
            logits = self.stock(features, decoder_input_ids=tokens).logits
        return logits[0, len(prompt) - 1 :].log_softmax(-1).cpu()

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        network, borrowed = self._network(search_dtype(options.precision, self.device))
        decoder = self._decoder
        reader = ForcedReader(
            network, decoder.prompt, self._speller, decoder.suppression(), decoder.context_length
        )
        view = partial(WhisperView, network, reader, self._check_length)
        shortcuts = [] if self._altered else [view(borrowed), view("own")]
        views = [*shortcuts, view("computed")]
        return views if decoder.is_greedy else [*views[:2], DecodingView(views[0], self)]

    def _batch_clips(self) -> int:
        """Each fills the whole window."""
        config = self.stock.config
        return batch_frames(config, self.device) // config.max_source_positions

    def _use(self, decoder: WhisperDecoder) -> None:
        self._decoder, self.language = decoder, decoder.language
        self._speller = Speller(
            self._tokenizer,
            "en" if decoder.settings["task"] == "translate" else decoder.language,
            end=self._tokenizer.eos_token_id,
            suppressed=frozenset(self.stock.generation_config.suppress_tokens or ()),
            most_tokens=decoder.most_tokens,
            outputs=self.stock.config.vocab_size,
        )

    def _network(self, dtype: torch.dtype) -> tuple[WhisperNetwork, Any]:
        """With the padding that it borrows."""
        kind = (dtype, self._decoder.settings["zero_padding"])
        if kind not in self._networks:
            make = WholeNetwork if self._altered else WhisperNetwork
            network = make(self.stock, self._extractor, *kind)
            self._networks[kind] = network, network.padding_of([stand_in_voice()])
        return self._networks[kind]

    def _features(self, clip: Tensor) -> Tensor:
        self._check_length(len(clip))
        samples = clip.detach().float().numpy()
        inputs = self._extractor(samples, sampling_rate=self.rate, return_tensors="pt")
        features = inputs.input_features
        if self._decoder.settings["zero_padding"]:
            features = zero_padded(features, [clip], self._extractor.hop_length)
        return features.to(self.device)

    def _check_length(self, samples: int) -> None:
        if samples > self.max_samples:
            raise InputError(
                f"{self.name} hears at most {self.max_samples / self.rate:g} s at once, and this "
                f"audio lasts {samples / self.rate:.2f} s: cut it"
            )
