"""Tiny random networks of each family, with their real extractors and a subword tokenizer."""

import tokenizers
import torch
import transformers

from mishear.models.loading.extractors import GraniteSpeech5FeatureExtractor

SENTENCES = ["Please open the door.", "please open the door", "all good books, I think"]
LETTERS = "abcdefghijklmnopqrstuvwxyz'"
CONFORMER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "initializer_range": 0.2,
}
PARAKEET = CONFORMER | {"subsampling_conv_channels": 4, "scale_input": True}


def subword_tokenizer(kind=transformers.ParakeetTokenizer, **special):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    backend.decoder = tokenizers.decoders.Metaspace()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=52,
        special_tokens=["<unk>", "<s>", "</s>", "<pad>"],
        initial_alphabet=list(LETTERS),
        show_progress=False,
    )
    backend.train_from_iterator(SENTENCES, trainer)
    return kind(tokenizer_object=backend, unk_token="<unk>", pad_token="<pad>", **special)


def parakeet_ctc():
    tokenizer = subword_tokenizer()
    config = transformers.ParakeetCTCConfig(
        encoder_config=PARAKEET, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id
    )
    return transformers.ParakeetForCTC(config), transformers.ParakeetFeatureExtractor(), tokenizer


def _transducer(kind):
    tokenizer = subword_tokenizer()
    tokenizer.add_tokens(["<blank>"], special_tokens=True)
    blank = len(tokenizer) - 1
    config = getattr(transformers, f"Parakeet{kind}Config")(
        encoder_config=PARAKEET,
        vocab_size=blank + 1,
        blank_token_id=blank,
        pad_token_id=tokenizer.pad_token_id,
        decoder_hidden_size=16,
        max_symbols_per_step=3,
    )
    network = getattr(transformers, f"ParakeetFor{kind}")(config)
    for part in (network.encoder_projector, network.joint.head, network.decoder.embedding):
        torch.nn.init.normal_(part.weight, std=0.5)
    network.joint.head.bias.data[blank] = 10
    network.generation_config.decoder_start_token_id = blank
    if kind == "TDT":
        network.generation_config.suppress_tokens = list(range(blank + 1, blank + 6))
    return network, transformers.ParakeetFeatureExtractor(), tokenizer


def wav2vec2_bert():
    tokenizer = subword_tokenizer()
    config = transformers.Wav2Vec2BertConfig(
        **CONFORMER,
        output_hidden_size=32,
        add_adapter=True,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
    )
    extractor = transformers.SeamlessM4TFeatureExtractor(padding_value=1.0)
    return transformers.Wav2Vec2BertForCTC(config), extractor, tokenizer


def granite_ctc():
    tokenizer = subword_tokenizer()
    size = {"vocab_size": len(tokenizer)}
    encoder = CONFORMER | size | {"num_hidden_layers": 4, "context_size": 8}
    config = transformers.GraniteSpeech5CTCConfig(
        encoder_config=encoder, pad_token_id=tokenizer.pad_token_id, **size
    )
    return transformers.GraniteSpeech5ForCTC(config), GraniteSpeech5FeatureExtractor(), tokenizer


def moonshine():
    tokenizer = subword_tokenizer(transformers.TokenizersBackend, bos_token="<s>", eos_token="</s>")
    config = transformers.MoonshineConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=48,
        encoder_num_hidden_layers=2,
        decoder_num_hidden_layers=1,
        encoder_num_attention_heads=2,
        decoder_num_attention_heads=2,
        initializer_range=0.3,
        tie_word_embeddings=False,
    )
    network = transformers.MoonshineForConditionalGeneration(config)
    network.generation_config.max_length = 12
    extractor = transformers.Wav2Vec2FeatureExtractor(
        do_normalize=False, return_attention_mask=True
    )
    return network, extractor, tokenizer


FAMILIES = {
    "parakeet-ctc": parakeet_ctc,
    "parakeet-tdt": lambda: _transducer("TDT"),
    "parakeet-rnnt": lambda: _transducer("RNNT"),
    "wav2vec2-bert": wav2vec2_bert,
    "granite-ctc": granite_ctc,
    "moonshine": moonshine,
}


def let_the_audio_matter(network):
    """With transformers' first weights, it hardly does."""
    for part in network.modules():
        if isinstance(part, torch.nn.Conv2d):
            torch.nn.init.normal_(part.weight, std=0.5)


def parts(family):
    """The network in eval mode, its extractor and its tokenizer."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network, extractor, tokenizer = FAMILIES[family]()
        let_the_audio_matter(network)
    return network.eval(), extractor, tokenizer
