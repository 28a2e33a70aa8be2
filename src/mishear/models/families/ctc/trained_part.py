"""What hardening trains in a CTC model."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mishear.models.families.ctc.front_ends import FRONT_ENDS
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import checked_front_end
from mishear.models.networks.trained_part import Output, TrainedPart
from mishear.models.sample_speech import sample_speech
from mishear.models.vocabulary import WORD_START, Vocabulary

_LEAST_S = 0.5  # Shorter audio may leave a CTC model no frame.


class CtcNetwork(TrainedPart):
    """The whole network, up to each frame's log-probabilities."""

    damped = True
    transcript_weight = 1.0
    rate_times_width = 2e-5 * 768

    def __init__(self, model: Pretrained, dtype: torch.dtype) -> None:
        super().__init__(model.network, model.network.device, dtype)
        self._front_end = checked_front_end(model.extractor, model.name, FRONT_ENDS)
        self._least_samples = round(_LEAST_S * model.extractor.sampling_rate)
        self._vocabulary = Vocabulary.of(model.tokenizer, size=model.network.config.vocab_size)
        with torch.no_grad():  # No file says which token is the blank, but it is the likeliest.
            silence = torch.zeros(self._least_samples)
            speech = torch.cat([sample_speech(model.extractor.sampling_rate), silence])
            self._blank = int(self([speech], None).values[0].exp().mean(0).argmax())

    def forward(self, clips: Sequence[Tensor], seed: int | None) -> Output:
        inputs = self._front_end(self._audio(clips, max(self._least_samples, *map(len, clips))))
        with self._rounding():
            logits = self.part(**inputs).logits
        return Output(logits.float().log_softmax(-1))

    def distance(self, heard: Output, meant: Output) -> Tensor:
        return functional.kl_div(heard.values, meant.values, reduction="sum", log_target=True)

    def rate_factor(self, name: str) -> float:
        """A step of the waveform's convolutions moves clean readings, and helps no other clip."""
        return 0.0 if "feature_extractor.conv_layers" in name else 1.0

    def read(self, heard: Output) -> list[str]:
        tokens, paths = self._vocabulary.tokens, heard.values.argmax(-1).tolist()
        written = (
            "".join(tokens[each] for each, _ in itertools.groupby(path) if each != self._blank)
            for path in paths
        )
        return [text.replace(WORD_START, " ").strip() for text in written]

    def transcript_loss(self, heard: Output, texts: Sequence[str]) -> Tensor:
        """On the CPU, since not every device has the CTC loss."""
        spelt = [[t for t in self._vocabulary.split(text) if t != self._blank] for text in texts]
        clips, frames, _ = heard.values.shape
        return functional.ctc_loss(
            heard.values.transpose(0, 1).cpu(),
            torch.tensor(list(itertools.chain(*spelt)), dtype=torch.long),
            torch.tensor([frames] * clips),
            torch.tensor(list(map(len, spelt))),
            self._blank,
            reduction="sum",
            zero_infinity=True,
        ).to(self.device)
