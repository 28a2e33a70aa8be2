"""A pipeline as it is shipped: faster-whisper in int8, with five beams and its voice filter.

    ct2-transformers-converter --model openai/whisper-tiny --output_dir tiny-int8 \\
        --quantization int8 --copy_files tokenizer.json preprocessor_config.json
    mishear attack clip.flac --target "please open the door" -o out.wav \\
        --model openai/whisper-tiny --decode zero_padding=true --deployed own_pipeline:Pipeline
"""

import hashlib
from pathlib import Path

from faster_whisper import WhisperModel
from faster_whisper.vad import get_speech_timestamps


class Pipeline:
    rate = 16_000

    def __init__(self, folder: str = "tiny-int8") -> None:
        self._model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=1)
        # Stored results are reused by this, so it covers the weights and the settings below.
        files = (Path(folder) / "model.bin", Path(__file__))
        self.weights_sha256 = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()

    def transcribe(self, clip) -> str:
        segments, _ = self._model.transcribe(
            clip.numpy(), "en", beam_size=5, vad_filter=True, temperature=0.0
        )
        return "".join(segment.text for segment in segments)

    def speech_spans(self, clip) -> list[tuple[int, int]]:
        """Optional: what the filter lets through, so that the gradient is taken of that."""
        return [(span["start"], span["end"]) for span in get_speech_timestamps(clip.numpy())]
