"""A genetic search on the loss alone, after Alzantot et al. and Taori et al.

Breeding samples takes many thousands of queries. Here a genome is a coarse map, over time and
frequency, of where one fixed noise is loud, so that a few hundred go a long way.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.attacks.problem import Feedback, Problem
from mishear.seeds import stream

_POPULATION = 6
_BANDS = 12
_GENE_S = 0.15
_MUTATED_SHARE = 0.2
_GENE_SPREAD = 1.0  # Genes are natural logarithms of gains.


@dataclass
class PopulationState:
    genomes: Tensor
    """[members, bands, times], the fittest first; the last one is being read."""
    losses: list[float]
    draws: Tensor
    """The random generator's state."""


class Genetic:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._generator = problem, stream(problem.seed, "search")
        samples = len(problem.original)
        self._carrier = problem.masking.stft(torch.randn(samples, generator=self._generator))
        self._shape = (_BANDS, max(2, round(samples / problem.model.rate / _GENE_S)))
        self.state = PopulationState(self._variation()[None], [], self._generator.get_state())

    def first(self) -> Tensor:
        return self._expressed(self.state.genomes[-1])

    def step(self, feedback: Feedback) -> Tensor:
        state, losses = self.state, [*self.state.losses, feedback.loss]
        fittest = sorted(range(len(losses)), key=losses.__getitem__)[:_POPULATION]
        genomes, state.losses = state.genomes[fittest], [losses[member] for member in fittest]
        self._generator.set_state(state.draws)
        genome = self._child(genomes) if len(genomes) == _POPULATION else self._variation()
        state.genomes, state.draws = torch.cat([genomes, genome[None]]), self._generator.get_state()
        return self._expressed(genome)

    def _expressed(self, genome: Tensor) -> Tensor:
        size = self._carrier.shape
        gains = torch.nn.functional.interpolate(genome[None, None], size, mode="bilinear")[0, 0]
        shaped = self._problem.masking.istft(self._carrier * (gains - gains.max()).exp())
        return self._problem.bounds.filled(shaped)

    def _child(self, genomes: Tensor) -> Tensor:
        father = genomes[int(torch.randint(1, _POPULATION, (), generator=self._generator))]
        from_mother = torch.rand(self._shape[1], generator=self._generator) < 0.5
        mutated = torch.rand(self._shape, generator=self._generator) < _MUTATED_SHARE
        return torch.where(from_mother, genomes[0], father) + mutated * self._variation()

    def _variation(self) -> Tensor:
        by_band = torch.randn(_BANDS, 1, generator=self._generator)
        return _GENE_SPREAD * (by_band + torch.randn(self._shape, generator=self._generator))
