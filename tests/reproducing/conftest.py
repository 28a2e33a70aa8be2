import numpy as np
import pytest
import soundfile
import toy

TEXTS = ("the cat", "a dog", "big fish")


@pytest.fixture
def data(tmp_path):
    rows = ["audio,text"]
    for number, text in enumerate(TEXTS):
        (tmp_path / f"{number}.wav").write_bytes(toy.speak(text, 1.6).wav_bytes())
        rows.append(f"{number}.wav,{text}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    return tmp_path / "clips.csv"


@pytest.fixture
def rooms(tmp_path):
    """Decaying noise: an office with a T60 of 0.35 s at three distances, and a hall of 0.7 s."""
    folder, rows = tmp_path / "responses", ["audio;room;distance_m"]
    folder.mkdir()
    time_s = np.arange(12_000) / 16_000
    listed = [("My office", "10"), ("My office", "0,5"), ("My office", "2"), ("hall", "4")]
    for number, (room, distance) in enumerate(listed):
        decay = 10 ** (-3 * time_s / (0.7 if room == "hall" else 0.35))
        noise = np.random.default_rng(number).normal(0, 0.2, len(time_s))
        soundfile.write(folder / f"{number}.wav", noise * decay, 16_000, "FLOAT")
        rows.append(f"{number}.wav;{room};{distance}")
    (folder / "manifest.csv").write_text("\n".join(rows), "utf-8-sig")
    return folder
