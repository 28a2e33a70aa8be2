"""Where `Audio` and `load_audio` were first released, for programs that import them from here."""

from mishear.inputs.audio import Audio, load_audio

__all__ = ["Audio", "load_audio"]
