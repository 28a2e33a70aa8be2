import runpy
import shutil
from pathlib import Path

import jiwer
import pytest
import scipy.signal
import soundfile
import tiny_families
import torch
import transformers
from safetensors.torch import load_file
from small_models import END, NO_TIMESTAMPS, START

import mishear
from mishear.hardening.checks import word_errors
from mishear.hardening.labels import mended
from mishear.hardening.pieces import Piece, PieceSource
from mishear.hardening.settings import TrainingSettings
from mishear.hardening.split import DataSplit, split_data
from mishear.hardening.student import Student
from mishear.hardening.training import _thinned
from mishear.inputs.clip import Clip
from mishear.inputs.datasets import read_clips

EXACT = TrainingSettings(precision="float32")


def test_the_attack_fills_each_bound_and_nears_the_best_change_for_a_linear_loss():
    noise = torch.randn(2, 8000, generator=torch.Generator().manual_seed(0))
    clips = [0.1 * noise[0], 0.01 * noise[0, :3000], torch.zeros(2000)]
    slope = torch.nn.Parameter(noise[1])
    changed = mishear.perturb(
        lambda clips: sum(clip @ slope[: len(clip)] for clip in clips), clips, [20, 35, 30]
    )
    for clip, after, snr_db in zip(clips, changed, (20, 35), strict=False):
        delta = after - clip
        assert 20 * (clip.norm() / delta.norm()).log10() == pytest.approx(snr_db, abs=0.01)
        assert torch.cosine_similarity(delta, slope[: len(clip)], dim=0) > 0.9
    assert not changed[2].any()
    assert slope.grad is None


def test_whisper_is_trained_through_what_its_stock_encoder_computes(small_whisper, toy_clip):
    student = Student(mishear.load_model(small_whisper), small_whisper, EXACT)
    stock = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(small_whisper).eval()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(small_whisper)
    features = extractor(toy_clip.samples, sampling_rate=16_000, return_tensors="pt").input_features
    clip, exact = torch.from_numpy(toy_clip.samples), stock.model.encoder(features)[0]
    heard = student.encoder([clip], None)
    torch.testing.assert_close(heard.values, exact, atol=2e-3, rtol=0)

    tokenizer = transformers.AutoTokenizer.from_pretrained(small_whisper)
    said = tokenizer.encode(" a dog", add_special_tokens=False)
    tokens = torch.tensor([[START, NO_TIMESTAMPS, *said, END]])
    logits = stock(features, decoder_input_ids=tokens[:, :-1]).logits[0, 1:]
    wanted = torch.nn.functional.cross_entropy(logits, tokens[0, 2:], reduction="sum")
    loss = student.encoder.transcript_loss(heard, [" a dog"])
    torch.testing.assert_close(loss, wanted, atol=0, rtol=1e-3)
    read = stock.generate(features, max_new_tokens=20)[0]
    assert student.encoder.read(heard)[0].startswith(tokenizer.decode(read, True))

    sampled = student.encoder([clip], 0)
    assert sampled.values.shape[1] < exact.shape[1] / 2
    assert float(sampled.log_counts.exp().sum()) == pytest.approx(exact.shape[1])
    assert (sampled.values - exact[:, : sampled.values.shape[1]])[:, :50].norm() < 0.1 * exact[
        :, :50
    ].norm()


def test_a_ctc_model_is_trained_on_its_stock_loss(small_ctc, toy_clip):
    stock = transformers.AutoModelForCTC.from_pretrained(small_ctc, ctc_loss_reduction="sum").eval()
    stock.lm_head.bias.data[stock.config.pad_token_id] = 3.0  # As in a trained model.
    processor = transformers.AutoProcessor.from_pretrained(small_ctc)
    student = Student(mishear.load_model(stock, processor=processor), None, EXACT)
    inputs = processor(toy_clip.samples, text="a dog", sampling_rate=16_000, return_tensors="pt")
    heard = student.encoder([torch.from_numpy(toy_clip.samples)], None)
    loss = student.encoder.transcript_loss(heard, ["a dog"])
    torch.testing.assert_close(loss, stock(**inputs).loss, atol=0, rtol=1e-4)


@pytest.mark.parametrize(
    ("reading", "text", "label"),
    [
        (
            " He saw the see, and left.",
            "THEN HE SAW THE SEA AND LEFT IT",
            " He saw the sea, and left.",
        ),
        ("HE SAW THE SEE AND LEFT", "he saw the sea and left", "HE SAW THE SEA AND LEFT"),
        (" We met Mr. Lee at noon.", "WE MET MISTER LEE AT NOON", " We met Mr. Lee at noon."),
        (" ing the sea and le", "SEEING THE SEA AND LEFT", " ing the sea and le"),
        (" He saw the see.", None, " He saw the see."),
    ],
)
def test_a_label_takes_the_texts_words_and_keeps_the_models_style(reading, text, label):
    assert mended(reading, text) == label


@pytest.mark.parametrize("family", ["parakeet-ctc", "wav2vec2-bert"])
def test_the_attack_beats_noise_on_models_that_read_features(family, toy_clip):
    network, extractor, tokenizer = tiny_families.parts(family)
    processor = type("Processor", (), {"feature_extractor": extractor, "tokenizer": tokenizer})
    student = Student(mishear.load_model(network, processor=processor), None, EXACT)
    clip, generator = torch.from_numpy(toy_clip.samples), torch.Generator().manual_seed(0)
    pieces, noise = [Piece(clip, 55.0, None, 0, clip)], torch.randn(len(clip), generator=generator)
    lesson = student.lesson(pieces, None)
    noisy = [clip + noise * clip.norm() / noise.norm() * 10 ** (-55 / 20)]
    attacked = student.attacked(lesson, generator)
    clean, *losses = (student.losses(lesson, x)[1] for x in ([clip], attacked, noisy))
    assert losses[0] - clean > 2 * abs(losses[1] - clean) > 0


def test_half_of_the_unattacked_clips_are_in_white_to_pink_noise():
    tone, generator = torch.sin(0.3 * torch.arange(32_000)), torch.Generator().manual_seed(0)
    source, piece = PieceSource([], 16_000, (30, 55), None), Piece(tone, 40.0, None, 0, tone)
    added = [source.unattacked(piece, generator) - tone for _ in range(100)]
    noises = torch.stack([each for each in added if each.any()])
    assert 35 < len(noises) < 65
    snrs_db = 20 * (tone.norm() / noises.norm(dim=1)).log10()
    assert (snrs_db.min(), snrs_db.max()) == pytest.approx((5, 35), abs=2)
    power = torch.from_numpy(scipy.signal.welch(noises.numpy(), nperseg=512)[1])
    db_an_octave = 10 * (power[:, 120:200].mean(1) / power[:, 15:25].mean(1)).log10() / 3
    assert (db_an_octave.min(), db_an_octave.max()) == pytest.approx((-3, 0), abs=0.4)


def test_whole_speakers_are_held_out_and_a_given_list_takes_its_speakers_along(speech, tmp_path):
    split = split_data(speech, None, 0, print)
    assert (split.by, len(split.training), len(split.held_out)) == ("speakers", 8, 2)
    assert len({clip.speaker for clip in split.held_out}) == 1
    (tmp_path / "own.csv").write_text(f"audio,speaker\n{speech.parent / '3.wav'},voice 3")
    given = split_data(speech, tmp_path / "own.csv", 0, print)
    assert {clip.name for clip in given.training} == {f"{n}.wav" for n in (0, 1, 2, 4, 5, 6, 7, 9)}
    assert split_data(speech.parent, None, 0, print).by == "clips"
    with pytest.raises(mishear.InputError, match="two usable clips"):
        split_data(speech.parent / "0.wav", None, 0, print)


def test_the_proofs_list_gives_the_held_out_audio(speech, tmp_path):
    path = speech.parent / "0.wav"
    clips = [Clip("a", path, "the cat", speaker="x"), Clip("b", path, span_s=(0.1, 0.3))]
    DataSplit([], clips, "clips", "").write_held_out(tmp_path / "held.jsonl")
    for clip, listed in zip(clips, read_clips(tmp_path / "held.jsonl"), strict=True):
        assert (listed.text, listed.speaker) == (clip.text, clip.speaker)
        assert listed.load().sha256() == clip.load().sha256()


def test_a_copy_of_a_held_out_clip_is_not_trained_on(speech, tmp_path):
    soundfile.write(
        tmp_path / "x.flac", mishear.load_audio(speech.parent / "3.wav").pcm16(), 16_000
    )
    split = split_data(speech, tmp_path, 0, print)
    assert {clip.name for clip in split.training} == {f"{n}.wav" for n in range(10) if n != 3}


@pytest.mark.parametrize("layout", ["folders", "column"])
def test_a_data_sets_own_splits_are_kept(speech, tmp_path, layout):
    splits, rows = ["train"] * 5 + ["validation"] * 2 + ["test"] * 3, ["audio,split"]
    for number, name in enumerate(splits):
        place = tmp_path / (name if layout == "folders" else "all")
        place.mkdir(exist_ok=True)
        rows.append(f"{shutil.copy(speech.parent / f'{number}.wav', place)},{name}")
    if layout == "column":
        (tmp_path / "list.csv").write_text("\n".join(rows))
    split = split_data(tmp_path / "list.csv" if layout == "column" else tmp_path, None, 0, print)
    found = ([c.path.stem for c in side] for side in (split.training, split.held_out, split.test))
    assert ["".join(sorted(side)) for side in found] == ["01234", "56", "789"]


def test_errors_are_counted_in_words_and_rambling_is_capped():
    said, read = "one two three four five", "one too three five"
    assert word_errors(said, read, "basic") == 5 * jiwer.wer(said, read) == 2
    assert word_errors("five", "no " * 50, "basic") == 1


def test_a_long_training_keeps_few_losses_with_the_same_mean():
    losses = []
    for step in range(1, 601):
        losses = _thinned([*losses, (step, float(step), 0.0)])
    starts = [0, *(step for step, _, _ in losses)]
    assert len(losses) == 256
    total = sum((end - start) * mean for start, (end, mean, _) in zip(starts, losses, strict=False))
    assert total == pytest.approx(600 * 601 / 2)


def test_the_example_of_a_users_own_loop_trains(small_ctc, speech, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(small_ctc), str(speech), str(tmp_path)])
    runpy.run_path(Path(__file__).parents[2] / "examples" / "own_training.py")
    before, after = (load_file(each / "model.safetensors") for each in (small_ctc, tmp_path))
    assert 0 < (before["lm_head.weight"] - after["lm_head.weight"]).abs().max() < 1e-3
