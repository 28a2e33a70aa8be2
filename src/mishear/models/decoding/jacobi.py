"""What greedy decoding writes, found from a guess by runs of the decoder over whole sentences."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from torch import Tensor

from mishear.models.decoding.words import Tokens

Force: TypeAlias = Callable[[Sequence[Tokens]], Tensor]
"""From tokens for each clip to [clips, positions, vocabulary]: row n chooses what follows n."""
SHARPNESS = 3.0  # Greedy decoding asks whether one rival wins, not whether many do together.


def token_limit(target_tokens: int, most_tokens: int) -> int:
    """Twice the target's length leaves room for another spelling, and cuts a runaway short."""
    return min(2 * target_tokens + 8, most_tokens)


def greedy(
    force: Force, guesses: list[Tokens], limits: Sequence[int], ends: Collection[int]
) -> tuple[Tensor, list[Tokens]]:
    """The logits and the tokens. Each run settles one more token at the least, and mostly all."""
    logits = force(guesses)
    for _ in range(max(limits) + 1):
        rows = zip(logits.argmax(-1).tolist(), guesses, limits, strict=True)
        better = [_ended(row[: min(len(guess) + 1, most)], ends) for row, guess, most in rows]
        if better == guesses:
            break
        logits, guesses = force(better), better
    return logits, guesses


def _ended(tokens: list[int], ends: Collection[int]) -> Tokens:
    return tuple(tokens[: next((at for at, token in enumerate(tokens) if token in ends), None)])
