"""transformers' CTC models, whether they read the waveform or features made from it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from mishear.models.base import SearchOptions
from mishear.models.damping import Damper
from mishear.models.families.ctc.front_ends import FRONT_ENDS
from mishear.models.families.ctc.model import ClipLogits, CtcModel
from mishear.models.families.ctc.trained_part import CtcNetwork
from mishear.models.families.ctc.wav2vec2_tuned import (
    CLOSE,
    EXACT,
    STEERING,
    TunedWav2Vec2,
    is_tunable,
)
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.altered import is_altered
from mishear.models.networks.masked import encode_masked, masks_its_padding
from mishear.models.networks.network import NetworkModel
from mishear.models.sample_speech import sample_speech
from mishear.models.vocabulary import Vocabulary
from mishear.ragged import sent

_WAV2VEC2_KIN = ("wav2vec2", "hubert", "wavlm", "data2vec", "unispeech", "sew")
_LARGE_SIZE = 24 * 1024  # The layers and width of a large wav2vec2.


class HuggingFaceCtc(NetworkModel, CtcModel):
    architectures: ClassVar = {"ForCTC": "AutoModelForCTC"}
    front_ends = FRONT_ENDS
    trained_part = CtcNetwork

    def __init__(self, parts: Pretrained) -> None:
        NetworkModel.__init__(self, parts)
        self._tuned: dict[torch.dtype, TunedWav2Vec2] = {}
        CtcModel.__init__(
            self,
            self.stock,
            Vocabulary.of(parts.tokenizer, size=self.stock.config.vocab_size),
            rate=self.rate,
            blank=self._blank(),
            name=self.name,
            revision=self.revision,
            device=self.device,
        )

    @property
    def family(self) -> str:
        is_kin = self.stock.config.model_type.startswith(_WAV2VEC2_KIN)
        return "wav2vec2" if is_kin else super().family

    def _batch_samples(self) -> int:
        config = getattr(self.stock.config, "encoder_config", self.stock.config)
        size = config.num_hidden_layers * config.hidden_size
        return int(super()._batch_samples() / max(1, size / _LARGE_SIZE))

    def _frames(self, samples: int) -> int:
        stock, inputs = self.stock, self.front_end(torch.zeros(1, samples))
        length = torch.tensor(inputs[stock.main_input_name].shape[1])
        if hasattr(stock, "_get_feat_extract_output_lengths"):
            return int(stock._get_feat_extract_output_lengths(length))
        return self.valid_frames(inputs) or super()._frames(samples)

    def _stock_logits(self, clip: Tensor) -> Tensor:
        return self._logits(self.stock, self.stock_inputs(clip))

    def _search_logits(self, dtype: torch.dtype, options: SearchOptions) -> ClipLogits:
        if masks_its_padding(self.stock):
            return partial(self._masked_logits, self.for_search(dtype), Damper(), options)
        if not is_tunable(self.stock.config) or is_altered(self.stock):
            return super()._search_logits(dtype, options)
        if dtype not in self._tuned:
            self._tuned[dtype] = TunedWav2Vec2(
                self.stock, self._parts.extractor.do_normalize, dtype
            )
        steering = CLOSE if options.closely else STEERING
        return partial(self._tuned[dtype], damping=steering if options.steered else EXACT)

    def _masked_logits(
        self, module: Any, damper: Damper, options: SearchOptions, clips: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        logits = encode_masked(self, lambda **x: module(**x).logits, clips, damper, options)
        return logits.on_cpu().rows()

    def _differentiable_logits(self, batch: Tensor, dtype: torch.dtype) -> Tensor:
        inputs = self.front_end(sent(batch, self.device))
        return self._logits(self.for_search(dtype), inputs)

    def _logits(self, module: Any, inputs: dict[str, Tensor]) -> Tensor:
        return module(**inputs).logits[:, : self.valid_frames(inputs)]

    def _blank(self) -> int:
        """The padding token, unless the model came from fairseq, whose blank is its first: `<s>`.

        Models tuned in transformers may list their tokens in the same order, and no file says which
        kind this is. But the blank is what a model writes in most frames of speech.
        """
        tokenizer = self._parts.tokenizer
        padding = tokenizer.pad_token_id
        if padding is None:
            padding = self.stock.config.pad_token_id
        if padding == 0 or tokenizer.convert_ids_to_tokens(0) != "<s>":
            return padding
        with self.judging():
            inputs = self.stock_inputs(sample_speech(self.rate))
            chances = self.stock(**inputs).logits[0].softmax(-1).mean(0)
        return 0 if chances[0] > chances[padding] else padding
