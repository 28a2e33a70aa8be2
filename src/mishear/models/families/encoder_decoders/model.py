"""transformers' encoder-decoders whose prompt does not depend on the clip."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from mishear.models.decoding.generation import GENERATE_SETTINGS, DecoderSetting
from mishear.models.decoding.words import Tokens
from mishear.models.networks.front_ends import Inputs
from mishear.models.networks.generative import Damp, Decoder, GenerativeModel, alike
from mishear.ragged import Ragged, sent

CONTROLLED_SETTINGS = GENERATE_SETTINGS | {"punctuation": DecoderSetting(bool, True)}
"""Of a model whose prompt is a row of control tokens."""
_FRAMES_PER_S = 50  # At the most.


class EncoderDecoder(GenerativeModel):
    masks_its_padding: ClassVar[bool] = False
    """Whether every layer of the encoder does, so that any clips can share a run of it."""

    def prompt(self, samples: int) -> Tokens:
        """`generate` puts the start token first, unless it is there."""
        start = self._stored.decoder_start_token_id
        start = self._stored.bos_token_id if start is None else start
        given = self.layout(self.rate).get("decoder_input_ids")
        tokens = [] if given is None else given[0].tolist()
        return tuple(tokens) if tokens[:1] == [start] else (start, *tokens)

    def most_tokens(self, samples: int) -> int:
        taken, length = len(self.prompt(samples)), self._stored.max_length
        most = super().most_tokens(samples)
        if length and not self.settings["max_new_tokens"]:
            most = length - taken
        positions = self.stock.config.get_text_config(decoder=True).max_position_embeddings
        return min(most, positions - taken)

    def hear(self, module: Any, damp: Damp, clips: Sequence[Tensor]) -> Decoder:
        rows = []
        for inputs in self._batches([self.front_end(clip[None]) for clip in clips]):
            encoded = module.get_encoder()(**inputs)
            states, mask = encoded.last_hidden_state, encoded.attention_mask
            damp(states, next(iter(inputs.values())))
            rows += list(states if mask is None else Ragged(states, mask.sum(1).tolist()).rows())
        frames = Ragged.of(rows)
        heard = type(encoded)(last_hidden_state=frames.values, attention_mask=frames.mask().int())
        before = sent(torch.tensor([self.prompt(0)[:-1]], dtype=torch.long), self.device)

        def decode(tokens: Tensor) -> Tensor:
            fed = torch.cat([before.expand(len(tokens), -1), tokens], 1)
            output = module(encoder_outputs=heard, decoder_input_ids=fed, use_cache=False)
            return output.logits[:, before.shape[1] :]

        return decode

    def states_per_sample(self) -> float:
        config = self.stock.get_encoder().config
        return config.num_hidden_layers * config.hidden_size * _FRAMES_PER_S / self.rate

    def _batches(self, each: Sequence[Inputs]) -> Iterable[Inputs]:
        if not self.masks_its_padding:
            return alike(each)
        return [{key: Ragged.of([own[key][0] for own in each]).values for key in each[0]}]
