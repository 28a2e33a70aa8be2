"""The families of transformers' networks. Each says itself which architectures it takes."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from mishear.errors import InputError
from mishear.models.base import Transcriber
from mishear.models.families.ctc.hugging_face import HuggingFaceCtc
from mishear.models.families.encoder_decoders.canary import Canary
from mishear.models.families.encoder_decoders.cohere import Cohere
from mishear.models.families.encoder_decoders.moonshine import Moonshine
from mishear.models.families.language_models.glm import GlmAsr
from mishear.models.families.language_models.granite import GraniteSpeech
from mishear.models.families.language_models.qwen2 import Qwen2Audio
from mishear.models.families.language_models.qwen3 import Qwen3Asr
from mishear.models.families.language_models.voxtral import Voxtral
from mishear.models.families.pipeline import SpeechPipeline
from mishear.models.families.transducer.model import Transducer
from mishear.models.families.whisper.model import Whisper
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import OWN_ADAPTER, UnknownFrontEnd
from mishear.models.networks.network import PretrainedModel

Family: TypeAlias = type[PretrainedModel]
FAMILIES: tuple[Any, ...] = (
    HuggingFaceCtc,
    Transducer,
    Whisper,
    Moonshine,
    Canary,
    Cohere,
    Qwen3Asr,
    Qwen2Audio,
    Voxtral,
    GraniteSpeech,
    GlmAsr,
)
_OF_THE_PIPELINE = {
    "AutoModelForCTC": "MODEL_FOR_CTC_MAPPING_NAMES",
    "AutoModelForTDT": "MODEL_FOR_TDT_MAPPING_NAMES",
    "AutoModelForRNNT": "MODEL_FOR_RNNT_MAPPING_NAMES",
    "AutoModelForSpeechSeq2Seq": "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES",
}


def find_family(architectures: Iterable[str]) -> tuple[Any, str] | None:
    """For the names of classes: the family, and the class of transformers that loads them."""
    for name in architectures:
        for family in FAMILIES:
            for ending, auto_class in family.architectures.items():
                if name.endswith(ending):
                    return family, auto_class
    return None


def find_by_model_type(model_type: str) -> tuple[Family, str] | None:
    """As `find_family`, for the class that transformers' speech pipeline would load."""
    from transformers.models.auto import modeling_auto

    for auto_class, names in _OF_THE_PIPELINE.items():
        if name := getattr(modeling_auto, names).get(model_type):
            return find_family([name]) or (SpeechPipeline, auto_class)
    return None


def adapt(parts: Pretrained) -> Transcriber:
    """A `Recogniser`, or failing that what only judges."""
    kind = type(parts.network)
    if found := find_family(each.__name__ for each in kind.__mro__):
        try:
            return found[0](parts)
        except UnknownFrontEnd:
            if found[0].processor_class:  # The pipeline would leave out its prompt.
                raise
            extractor = type(parts.extractor).__name__
            return SpeechPipeline(parts, f"mishear cannot differentiate its {extractor}")
    known = find_by_model_type(parts.network.config.model_type)
    if known and known[0] is SpeechPipeline:
        return SpeechPipeline(parts, f"mishear cannot search a {kind.__name__}")
    raise InputError(
        f"{parts.name} ({kind.__name__}) is not a speech recogniser that mishear knows: "
        f"{OWN_ADAPTER}"
    )
