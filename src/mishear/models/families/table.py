"""The families of transformers' networks. Each says itself which architectures it takes."""

from collections.abc import Iterable
from typing import Any

from mishear.errors import InputError
from mishear.models.base import Recogniser
from mishear.models.families.ctc.hugging_face import HuggingFaceCtc
from mishear.models.families.encoder_decoder import EncoderDecoder
from mishear.models.families.transducer.model import Transducer
from mishear.models.families.whisper.model import Whisper
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import OWN_ADAPTER

FAMILIES = (Whisper, HuggingFaceCtc, Transducer, EncoderDecoder)


def find_family(architectures: Iterable[str]) -> tuple[Any, str] | None:
    """For the names of classes: the family, and the class of transformers that loads them."""
    for name in architectures:
        for family in FAMILIES:
            for ending, auto_class in family.architectures.items():
                if name.endswith(ending):
                    return family, auto_class
    return None


def adapt(parts: Pretrained) -> Recogniser:
    kind = type(parts.network)
    if found := find_family(each.__name__ for each in kind.__mro__):
        return found[0](parts)
    raise InputError(
        f"{parts.name} ({kind.__name__}) is not a speech recogniser that mishear knows: "
        f"{OWN_ADAPTER}"
    )
