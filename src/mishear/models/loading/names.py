"""Names of models and languages. The command line reads this before torch is imported."""

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"


def code_of(language: str | None) -> str | None:
    """From a language's code or its English name."""
    if not language:
        return None
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    asked = language.strip("<|> ").lower()
    return TO_LANGUAGE_CODE.get(asked, asked)
