"""Which adapter serves which of transformers' architectures. Whisper has one of its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mishear.errors import InputError
from mishear.models.base import Recogniser
from mishear.models.families.ctc.hugging_face import HuggingFaceCtc
from mishear.models.families.encoder_decoder import EncoderDecoder
from mishear.models.families.transducer.model import Transducer
from mishear.models.networks.front_ends import OWN_ADAPTER
from mishear.models.networks.network import Network


@dataclass(frozen=True)
class Adapter:
    endings: tuple[str, ...]
    """Of the names of the networks' classes."""
    auto_class: str
    """The class of transformers that loads them."""
    build: Callable[[Network], Recogniser]


ADAPTERS = (
    Adapter(("ForCTC",), "AutoModelForCTC", HuggingFaceCtc),
    Adapter(("ParakeetForTDT",), "AutoModelForTDT", Transducer),
    Adapter(("ParakeetForRNNT",), "AutoModelForRNNT", Transducer),
    Adapter(("MoonshineForConditionalGeneration",), "AutoModelForSpeechSeq2Seq", EncoderDecoder),
)


def find_adapter(architectures: Iterable[str]) -> Adapter | None:
    """For the class names in a model's configuration."""
    fitting = (each for name in architectures for each in ADAPTERS if name.endswith(each.endings))
    return next(fitting, None)


def adapt(
    stock: Any, extractor: Any, tokenizer: Any, *, name: str, revision: str | None = None
) -> Recogniser:
    """A recogniser from a network in float32 on its device, which is left as it came."""
    adapter = find_adapter(each.__name__ for each in type(stock).__mro__)
    if adapter is None:
        raise InputError(
            f"{name} ({type(stock).__name__}) is not a speech recogniser that mishear knows: "
            f"{OWN_ADAPTER}"
        )
    return adapter.build(Network(stock, extractor, tokenizer, name=name, revision=revision))
