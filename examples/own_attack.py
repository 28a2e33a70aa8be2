"""A new attack: sign descent under an L∞ bound that shrinks at each success.

mishear attack clip.flac --target "please open the door" --method own_attack:shrinking -o adv.wav
mishear run own_attack.toml --data CLIPS -o compared    # beside fast and qin
"""

import torch


def shrinking(problem):
    bound = 0.05 * float(problem.original.abs().max())
    delta = heading = torch.zeros_like(problem.original)
    while True:  # mishear counts the passes, keeps the quietest success and stops the loop.
        feedback = yield delta
        bound *= 0.9 if feedback.success_share > 0.5 else 1.005
        heading = 0.8 * heading + feedback.gradient / (feedback.gradient.abs().mean() + 1e-30)
        rate = bound * (0.2 - 0.15 * feedback.share_done)
        delta = (feedback.delta - rate * heading.sign()).clamp(-bound, bound)
