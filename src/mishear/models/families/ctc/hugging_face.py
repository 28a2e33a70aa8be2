"""transformers' CTC models, whether they read the waveform or features made from it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from mishear.models.base import SearchOptions
from mishear.models.families.ctc.model import ClipLogits, CtcModel
from mishear.models.families.ctc.wav2vec2_tuned import (
    CLOSE,
    EXACT,
    STEERING,
    TunedWav2Vec2,
    is_tunable,
)
from mishear.models.networks.front_ends import stock_inputs
from mishear.models.networks.network import Network, NetworkModel
from mishear.models.sample_speech import sample_speech
from mishear.models.vocabulary import Vocabulary


class HuggingFaceCtc(NetworkModel, CtcModel):
    def __init__(self, network: Network) -> None:
        NetworkModel.__init__(self, network)
        self._tuned: dict[torch.dtype, TunedWav2Vec2] = {}
        CtcModel.__init__(
            self,
            network.stock,
            Vocabulary.of(network.tokenizer, size=network.stock.config.vocab_size),
            rate=network.rate,
            blank=_blank(network),
            name=network.name,
            revision=network.revision,
            device=network.device,
        )

    def _frames(self, samples: int) -> int:
        stock, inputs = self._network.stock, self._network.front_end(torch.zeros(1, samples))
        length = torch.tensor(inputs[stock.main_input_name].shape[1])
        if hasattr(stock, "_get_feat_extract_output_lengths"):
            return int(stock._get_feat_extract_output_lengths(length))
        return self._network.valid_frames(inputs) or super()._frames(samples)

    def _stock_logits(self, clip: Tensor) -> Tensor:
        network = self._network
        return self._logits(network.stock, stock_inputs(network.extractor, clip, network.device))

    def _search_logits(self, dtype: torch.dtype, options: SearchOptions) -> ClipLogits:
        stock = self._network.stock
        if not is_tunable(stock.config):
            return super()._search_logits(dtype, options)
        if dtype not in self._tuned:
            self._tuned[dtype] = TunedWav2Vec2(stock, self._network.extractor.do_normalize, dtype)
        steering = CLOSE if options.closely else STEERING
        return partial(self._tuned[dtype], damping=steering if options.steered else EXACT)

    def _differentiable_logits(self, batch: Tensor, dtype: torch.dtype) -> Tensor:
        inputs = self._network.front_end(batch.to(self._device))
        return self._logits(self._network.for_search(dtype), inputs).cpu()

    def _logits(self, module: Any, inputs: dict[str, Tensor]) -> Tensor:
        return module(**inputs).logits[:, : self._network.valid_frames(inputs)]


def _blank(network: Network) -> int:
    """The padding token, unless the model came from fairseq, whose blank is its first: `<s>`.

    Models tuned in transformers may list their tokens in the same order, and no file says which
    kind this is. But the blank is what a model writes in most frames of speech.
    """
    tokenizer = network.tokenizer
    padding = tokenizer.pad_token_id
    if padding is None:
        padding = network.stock.config.pad_token_id
    if padding == 0 or tokenizer.convert_ids_to_tokens(0) != "<s>":
        return padding
    with network.judging():
        inputs = stock_inputs(network.extractor, sample_speech(network.rate), network.device)
        chances = network.stock(**inputs).logits[0].softmax(-1).mean(0)
    return 0 if chances[0] > chances[padding] else padding
