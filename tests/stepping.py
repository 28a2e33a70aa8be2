"""A stepper and its descent on one clip, fed by a test in place of a model."""

from dataclasses import replace

import torch

from mishear.attacks.bounds import Limits
from mishear.hearing.frames import Frames
from mishear.hearing.measures import ratio_db


class Stepping:
    def __init__(self, problem, stepper):
        self.problem, self.stepper, cpu = problem, stepper, torch.device("cpu")
        frames = Frames([len(problem.original)], problem.model.rate, cpu)
        self.descent = stepper.descent([problem], Limits.of([problem.bounds], cpu), frames)

    def step(self, feedback):
        delta, problem = feedback.delta, self.problem
        snr_db = ratio_db(problem.bounds.speech_norm**2, float(delta.square().sum()))
        move = self.stepper.step(
            replace(feedback, score=float(problem.penalty(delta)), snr_db=snr_db)
        )
        numbers = torch.tensor([move.numbers]).float().split(1, 1)
        return problem.bounds.project(
            self.descent(delta[None], feedback.gradient[None], numbers)[0]
        )
