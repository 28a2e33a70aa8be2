"""Small random transformers models, saved as their trainers save them."""

import json
import re

import torch
import toy
import transformers
from tokenizers.pre_tokenizers import ByteLevel

SPECIALS = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe"]
SPECIALS += ["startofprev", "nospeech", "notimestamps"]
END, START, ENGLISH, GERMAN, TRANSLATE, TRANSCRIBE, PREVIOUS, _, NO_TIMESTAMPS = range(256, 265)
_WRITTEN = r"[A-Za-zĠ.]|<\|endoftext\|>"  # So that what it writes survives normalising.
MULTILINGUAL = {
    "is_multilingual": True,
    "lang_to_id": {"<|en|>": ENGLISH, "<|de|>": GERMAN},
    "task_to_id": {"translate": TRANSLATE, "transcribe": TRANSCRIBE},
}


def save_whisper(folder, init_std=0.2):
    """For English alone."""
    specials = [f"<|{name}|>" for name in SPECIALS]
    vocabulary = {token: i for i, token in enumerate([*sorted(ByteLevel.alphabet()), *specials])}
    tokenizer = transformers.WhisperTokenizer(vocabulary, [], extra_special_tokens=specials[1:])
    extractor = transformers.WhisperFeatureExtractor(chunk_length=6)
    transformers.WhisperProcessor(extractor, tokenizer).save_pretrained(folder)
    ids = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": END}
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    config = transformers.WhisperConfig(
        vocab_size=len(vocabulary),
        d_model=32,
        max_source_positions=300,
        max_target_positions=32,
        init_std=init_std,
        dropout=0.5,
        decoder_start_token_id=START,
        begin_suppress_tokens=None,
        **ids,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.WhisperForConditionalGeneration(config)
    network.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=START,
        no_timestamps_token_id=NO_TIMESTAMPS,
        is_multilingual=False,
        max_length=32,
        suppress_tokens=[i for t, i in vocabulary.items() if not re.fullmatch(_WRITTEN, t)],
        **ids,
    )
    network.save_pretrained(folder)
    return folder


def save_wav2vec2(folder, kind="Wav2Vec2ForCTC", **options):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "conv_dim": (8,) * 7}
    sizes |= {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
    options = {"vocab_size": len(toy.VOCABULARY), "initializer_range": 0.5, **sizes, **options}
    config = transformers.Wav2Vec2Config(num_hidden_layers=1, num_attention_heads=2, **options)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        getattr(transformers, kind)(config).save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(toy.VOCABULARY)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", pad_token="_")
    extractor = transformers.Wav2Vec2FeatureExtractor()
    transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def stock_whisper_loss(network, processor, clip, tokens):
    """The cross-entropy of `tokens`, by transformers' own forward pass."""
    features = processor(clip.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    inputs = torch.tensor([[START, NO_TIMESTAMPS, *tokens[:-1]]])
    logits = network(features, decoder_input_ids=inputs).logits[0, 1:]
    logits[:, network.generation_config.suppress_tokens] = -torch.inf
    return torch.nn.functional.cross_entropy(logits, torch.tensor(tokens), reduction="sum")
