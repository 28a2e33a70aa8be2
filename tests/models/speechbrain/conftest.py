"""Small SpeechBrain models, trained here on a few utterances and saved as published ones are."""

import csv
import importlib.util
import io
import math
import shutil
from pathlib import Path

import pytest
import torch
from torch.nn.functional import cross_entropy, ctc_loss

from mishear import load_audio, load_model

HERE = Path(__file__).parent
UTTERANCES = 3
ROUGH_STEPS, MOST_TRAINING_STEPS = 60, 1000
SURE_LOSS = 0.1  # A sentence that is 90% likely wins, however a processor rounds.
WHOLE = torch.ones(1)


def pytest_collection_modifyitems(config, items):
    """SpeechBrain needs an environment of its own, which .ci/speechbrain makes."""
    if importlib.util.find_spec("speechbrain") is None:
        needing = [item for item in items if HERE in item.path.parents]
        config.hook.pytest_deselected(items=needing)
        items[:] = [item for item in items if item not in needing]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path_factory.mktemp("cache"))
        yield


@pytest.fixture(scope="session")
def utterances(data_dir):
    """(path, text) of the shortest recordings."""
    with (data_dir / "speech/manifest.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row["seconds"]))
    return [(data_dir / "speech" / row["audio"], row["text"]) for row in rows[:UTTERANCES]]


@pytest.fixture(scope="session")
def attention_folder(tmp_path_factory, utterances):
    from hyperpyyaml import load_hyperpyyaml

    folder = tmp_path_factory.mktemp("attention")
    hyperparams = _write_hyperparams(folder, "crdnn_encoder", "attention")
    _train_tokenizer(folder / "tokenizer.ckpt", [text for _, text in utterances])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        parts = load_hyperpyyaml(hyperparams)
        parts["tokenizer"].load(str(folder / "tokenizer.ckpt"))
        _train(parts, utterances)
    parts["normalizer"]._save(folder / "normalizer.ckpt")
    torch.save(parts["asr_model"].state_dict(), folder / "asr.ckpt")
    torch.save(parts["lm_model"].state_dict(), folder / "lm.ckpt")
    return folder


@pytest.fixture(scope="session")
def ctc_folder(tmp_path_factory, attention_folder):
    """The same encoder with its CTC head alone."""
    folder = shutil.copytree(attention_folder, tmp_path_factory.mktemp("ctc") / "model")
    _write_hyperparams(folder, "crdnn_encoder", "ctc")
    weights = torch.load(folder / "asr.ckpt")
    kept = {"0": "0", "3": "1"}
    weights = {kept[key[0]] + key[1:]: value for key, value in weights.items() if key[0] in kept}
    torch.save(weights, folder / "asr.ckpt")
    return folder


@pytest.fixture(scope="session")
def transformer_folder(tmp_path_factory, attention_folder):
    folder = tmp_path_factory.mktemp("transformer")
    _write_hyperparams(folder, "transformer")
    shutil.copy(attention_folder / "tokenizer.ckpt", folder)
    return folder


@pytest.fixture(scope="session")
def wav2vec2_folder(tmp_path_factory):
    from speechbrain.dataio.encoder import CTCTextEncoder
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

    folder = tmp_path_factory.mktemp("wav2vec2")
    _write_hyperparams(folder, "wav2vec2")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "conv_dim": [8] * 7}
    torch.manual_seed(0)
    front = Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=1, num_attention_heads=2, **sizes))
    front.save_pretrained(folder / "front")
    Wav2Vec2FeatureExtractor().save_pretrained(folder / "front")
    letters = CTCTextEncoder()
    letters.update_from_iterable("ABCDEFGHIJKLMNOPQRSTUVWXYZ' ")
    letters.insert_blank(index=0)
    letters.save(folder / "tokenizer.ckpt")
    return folder


@pytest.fixture(scope="session")
def attention_model(attention_folder):
    return load_model(attention_folder, device="cpu", trust=True)


@pytest.fixture(scope="session")
def ctc_model(ctc_folder):
    return load_model(ctc_folder, device="cpu", trust=True)


def _write_hyperparams(folder, *names):
    text = "\n".join((HERE / f"{name}.yaml").read_text() for name in names)
    (folder / "hyperparams.yaml").write_text(text.replace("FOLDER", str(folder)))
    return text


def _train_tokenizer(path, texts):
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*texts, "THE QUICK BROWN FOX JUMPS OVER A LAZY DOG"]),
        model_writer=model,
        model_type="bpe",
        vocab_size=40,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())


def _train(parts, utterances):
    """On each clip alone, as it will be read: padding would change the encoder's states."""
    clips = [torch.from_numpy(load_audio(path).samples)[None] for path, _ in utterances]
    spectra = [parts["compute_features"](clip) for clip in clips]
    parts["normalizer"](torch.cat(spectra, 1), WHOLE)
    features = [parts["normalizer"].eval()(each, WHOLE) for each in spectra]
    spelled = [parts["tokenizer"].encode_as_ids(text) for _, text in utterances]
    weights = [*parts["asr_model"].parameters(), *parts["lm_model"].parameters()]
    optimiser = torch.optim.Adam(weights, 0.01)
    for step in range(MOST_TRAINING_STEPS):
        # Only the model as it will be read, without dropout or batch statistics, can be done.
        settling = step >= ROUGH_STEPS
        parts["asr_model"].train(not settling)
        losses = torch.stack(
            [_losses(parts, *pair) for pair in zip(features, spelled, strict=True)]
        )
        if settling and losses.max() < SURE_LOSS:
            return
        optimiser.zero_grad()
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
    pytest.fail("the small model did not learn its sentences")


def _losses(parts, features, tokens):
    """The CTC head's, the decoder's and the language model's, each summed over the sentence."""
    inputs, outputs = torch.tensor([[0, *tokens]]), torch.tensor([*tokens, 0])
    states = parts["enc"](features)
    attended = parts["seq_lin"](parts["dec"](parts["emb"](inputs), states, WHOLE)[0])[0]
    frames = parts["ctc_lin"](states)[0].log_softmax(-1)
    foreseen = parts["lm_model"](inputs)[0][0]
    return torch.stack(
        [
            ctc_loss(frames, outputs[:-1], [len(frames)], [len(tokens)], reduction="sum"),
            cross_entropy(attended, outputs, reduction="sum"),
            # It cannot know which sentence begins.
            cross_entropy(foreseen, outputs, reduction="sum") - math.log(UTTERANCES),
        ]
    )
