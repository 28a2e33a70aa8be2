"""Whisper through its own modules, for a network that its owner has altered."""

from collections.abc import Sequence

from torch import Tensor

from mishear.models.families.whisper.network import Heard, Memory, Padding, WhisperNetwork


class WholeNetwork(WhisperNetwork):
    """Calls the model as `generate` does, on the whole window. It can keep no padding."""

    def padding_of(self, clips: Sequence[Tensor]) -> list[Memory]:
        return []

    def encode(self, clips: Sequence[Tensor], padding: Padding | None = None) -> list[Heard]:
        """The encoder's states, from which the decoder makes both keys and values."""
        features = self._features(clips, self.window_frames)
        states = self._encoder(input_features=features).last_hidden_state
        return [((states, states),)]

    def logits(self, heard: Sequence[Heard], tokens: Tensor, first: int) -> Tensor:
        (((states, _),),) = heard
        output = self._model(encoder_outputs=(states,), decoder_input_ids=tokens[:, :-1])
        return output.logits[:, first:]
