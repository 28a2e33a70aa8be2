"""Model names that the command line needs before torch is imported."""

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"
