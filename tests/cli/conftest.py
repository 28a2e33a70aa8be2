from pathlib import Path

import pytest

OTHERS = """
import toy, torch
from mishear import CtcModel

def _toy(name, gain):
    network = toy.Tones()
    network.bank.data *= gain
    return CtcModel(network, toy.VOCABULARY, name=name)

def twin():
    return _toy("twin", 1.01)

def cousin():
    return _toy("cousin", 1.02)

class Steadfast:
    rate = 8000

    def transcribe(self, clip):
        return "The cat."
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, toy_clip):
    """A working folder with a clip, and a module of other recognisers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("clip.wav").write_bytes(toy_clip.wav_bytes())
    Path("others.py").write_text(OTHERS)
