"""Tiny random networks of the families that have a prompt, each with its stock processor.

`REQUESTS` asks each for a transcript as its model card does, without mishear.
"""

import base64
import json
import tempfile
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from tiny_families import CONFORMER, LETTERS, SENTENCES, let_the_audio_matter, subword_tokenizer
from transformers.utils import is_torchaudio_available

from mishear.models.loading.extractors import GraniteSpeechFeatureExtractor

DECODER = CONFORMER | {"num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.3}
CONFORMER_128 = CONFORMER | {"subsampling_conv_channels": 4, "num_mel_bins": 128}
SHORT_WINDOW = {"feature_size": 16, "chunk_length": 3}
CHAT = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% for part in message.content %}{{ part.text if part.type == 'text' else 'AUDIO' }}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
DATED_CHAT = (
    "{{ strftime_now('%B %d, %Y') }}<|im_start|>{{ messages[0].content }}<|im_end|>\n<|im_start|>"
)
CONTROLS = [
    "<|startofcontext|>",
    "<|startoftranscript|>",
    "<|emo:undefined|>",
    "<|en|>",
    "<|de|>",
    "<|pnc|>",
    "<|nopnc|>",
    "<|noitn|>",
    "<|notimestamp|>",
    "<|nodiarize|>",
]
CONTROL_CHAT = (
    "<|startofcontext|><|startoftranscript|>{% set asked = messages[0].content[1] %}"
    "<|{{ asked.source_language }}|><|{{ asked.target_language }}|>"
    "{{ '<|pnc|>' if asked.punctuation else '<|nopnc|>' }}"
)


def _byte_tokenizer(*special, **named):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=110,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>", *special, *named.values()],
        initial_alphabet=[*LETTERS, *LETTERS.upper(), *"0259.,:?ĠĊ"],
        show_progress=False,
    )
    backend.train_from_iterator(SENTENCES, trainer)
    return transformers.Qwen2Tokenizer(
        tokenizer_object=backend, eos_token="<|im_end|>", extra_special_tokens=named or None
    )


def _language_model(name, processor, kind, audio_token, **settings):
    tokenizer = processor.tokenizer
    tokens = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    text = DECODER | tokens | {"model_type": kind, "vocab_size": len(tokenizer)}
    config = getattr(transformers, f"{name}Config")(
        text_config=text | settings.pop("text", {}), tie_word_embeddings=False, **settings
    )
    config.initializer_range = 0.2
    config.audio_token_id = tokenizer.convert_tokens_to_ids(audio_token)
    network = getattr(transformers, f"{name}ForConditionalGeneration")(config)
    network.generation_config.eos_token_id = [0, tokenizer.eos_token_id]
    return network, processor


def qwen3():
    tokenizer = _byte_tokenizer(
        audio_token="<|audio_pad|>", audio_bos_token="<|begin|>", audio_eos_token="<|end|>"
    )
    tokenizer.add_tokens(["<asr_text>"])
    processor = transformers.Qwen3ASRProcessor(
        transformers.Qwen3ASRFeatureExtractor(feature_size=16),
        tokenizer,
        CHAT.replace("AUDIO", "<|begin|><|audio_pad|><|end|>"),
    )
    audio = _whisper_sizes() | {"output_dim": 32, "downsample_hidden_size": 4}
    return _language_model("Qwen3ASR", processor, "qwen3", "<|audio_pad|>", audio_config=audio)


def _whisper_sizes():
    return {
        "num_mel_bins": 16,
        "d_model": 32,
        "encoder_layers": 2,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 48,
        "initializer_range": 0.2,
    }


def qwen2():
    tokenizer = _byte_tokenizer("<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>", "<|en|>", "<|de|>")
    extractor = transformers.WhisperFeatureExtractor(**SHORT_WINDOW)
    processor = transformers.Qwen2AudioProcessor(extractor, tokenizer)
    audio = _whisper_sizes() | {"max_source_positions": 150}
    network, _ = _language_model("Qwen2Audio", processor, "qwen2", "<|AUDIO|>", audio_config=audio)
    network.generation_config.update(do_sample=True, repetition_penalty=1.1)  # As published.
    return network, processor


def glm():
    processor = transformers.GlmAsrProcessor(
        transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=4),
        _byte_tokenizer("<|sound|>"),
        CHAT.replace("AUDIO", "<|sound|>"),
        audio_token="<|sound|>",
        default_transcription_prompt="write it",
    )
    audio = CONFORMER | {"num_mel_bins": 16, "intermediate_size": 4 * 32}
    return _language_model("GlmAsr", processor, "llama", "<|sound|>", audio_config=audio)


def granite(name="GraniteSpeech"):
    stock = is_torchaudio_available()
    kind = transformers.GraniteSpeechFeatureExtractor if stock else GraniteSpeechFeatureExtractor
    tokenizer = _byte_tokenizer("<|audio|>")
    tokenizer.chat_template = DATED_CHAT
    processor = transformers.GraniteSpeechProcessor(kind(), tokenizer, chat_template=DATED_CHAT)
    encoder = {"num_layers": 2, "hidden_dim": 32, "num_heads": 2, "context_size": 20}
    projector = CONFORMER | {"encoder_hidden_size": 32, "use_qformer_text_input": False}
    return _language_model(
        name,
        processor,
        "granite",
        "<|audio|>",
        encoder_config=encoder | {"feedforward_mult": 1, "max_pos_emb": 20},
        projector_config=projector,
        text={"logits_scaling": 0.5, "embedding_multiplier": 2.0},
    )


def voxtral():
    pytest.importorskip("mistral_common")
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    controls = {each["rank"]: each["token_str"] for each in Tekkenizer.DEPRECATED_SPECIAL_TOKENS}
    controls |= {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
    spectrogram = {"num_mel_bins": 16, "hop_length": 160, "window_size": 400}
    tekken = {
        "config": {
            "pattern": r" ?\p{L}+|.|\n",
            "default_vocab_size": 35 + 256,
            "default_num_special_tokens": 35,
            "version": "v7",
        },
        "vocab": [
            {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None}
            for n in range(256)
        ],
        "special_tokens": [
            {"rank": n, "token_str": controls.get(n, f"<SPECIAL_{n}>"), "is_control": True}
            for n in range(35)
        ],
        "audio": {
            "sampling_rate": 16_000,
            "frame_rate": 12.5,
            "chunk_length_s": 30.0,
            "audio_encoding_config": spectrogram,
        },
    }
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "tekken.json").write_text(json.dumps(tekken))
    tokenizer = transformers.MistralCommonBackend.from_pretrained(folder.name)
    _FOLDERS.append(folder)
    processor = transformers.VoxtralProcessor(transformers.WhisperFeatureExtractor(16), tokenizer)
    audio = CONFORMER | {"num_mel_bins": 16, "intermediate_size": 4 * 32, "num_hidden_layers": 1}
    text = {"num_hidden_layers": 1}
    return _language_model("Voxtral", processor, "llama", "[AUDIO]", audio_config=audio, text=text)


_FOLDERS = []  # Voxtral's tokenizer is saved by copying its file.


def _controlled_tokenizer():
    tokenizer = subword_tokenizer(transformers.TokenizersBackend, bos_token="<s>", eos_token="</s>")
    tokenizer.add_tokens(CONTROLS, special_tokens=True)
    start = tokenizer.convert_tokens_to_ids("<|startofcontext|>")
    ids = {"vocab_size": len(tokenizer), "pad_token_id": 3, "bos_token_id": 1, "eos_token_id": 2}
    return tokenizer, ids, {"decoder_start_token_id": start, "tie_word_embeddings": False}


def canary():
    tokenizer, ids, start = _controlled_tokenizer()
    config = transformers.CanaryConfig(
        encoder_config=CONFORMER_128, decoder_config=DECODER | ids, **ids, **start
    )
    extractor = transformers.ParakeetFeatureExtractor(feature_size=128)
    processor = transformers.CanaryProcessor(extractor, tokenizer, CONTROL_CHAT)
    return transformers.CanaryForConditionalGeneration(config), processor


def cohere():
    """Its prompt does not begin with its start token, so `generate` adds that."""
    tokenizer, ids, start = _controlled_tokenizer()
    encoder = CONFORMER_128 | {"num_key_value_heads": 2}
    config = transformers.CohereAsrConfig(encoder_config=encoder, **DECODER, **ids, **start)
    processor = transformers.CohereAsrProcessor(transformers.CohereAsrFeatureExtractor(), tokenizer)
    return transformers.CohereAsrForConditionalGeneration(config), processor


def _granite_request(processor, audio):
    asked = "<|audio|>can you transcribe the speech into a written format?"
    return processor(
        f"April 09, 2025<|im_start|>{asked}<|im_end|>\n<|im_start|>", audio, return_tensors="pt"
    )


def _qwen2_request(processor, audio):
    text = "<|audio_bos|><|AUDIO|><|audio_eos|>Detect the language and recognize the speech: <|en|>"
    return processor(text=text, audio=audio, sampling_rate=16_000, return_tensors="pt")


REQUESTS = {
    "qwen3": lambda processor, audio: processor.apply_transcription_request(audio, "English"),
    "qwen2": _qwen2_request,
    "glmasr": lambda processor, audio: processor.apply_transcription_request(audio),
    "granite": _granite_request,
    "voxtral": lambda processor, audio: processor.apply_transcription_request(
        audio=audio, model_id="tiny", language="en", sampling_rate=16_000, format=["WAV"]
    ),
    "canary": lambda processor, audio: processor.apply_transcription_request(audio),
    "cohere": lambda processor, audio: processor(audio, language="en", sampling_rate=16_000),
}
_MAKERS = dict(zip(REQUESTS, (qwen3, qwen2, glm, granite, voxtral, canary, cohere), strict=True))


def parts(family, *arguments):
    """The network in eval mode, and its processor."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network, processor = _MAKERS[family](*arguments)
        let_the_audio_matter(network)
    network.generation_config.max_new_tokens = 12
    return network.eval(), processor
