"""Levenberg-Marquardt steps for residuals in groups, whose sizes are estimated along the way.

A group is the errors of one series, or a prior on some weights. Its sd moves to the value with
the most evidence under Laplace's approximation: its sum of squares over its degrees of freedom.
So noisy data get a smooth network, and exact data a close one, with nothing to tune.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_TRIES = 12  # of ever shorter steps


class LeastSquares(ABC):
    #: The names of the first groups, which hold the errors of the data.
    names: Sequence[str]
    #: Where the unknowns start.
    start: Tensor
    #: The group of each residual, and the sd that each group starts with.
    groups: Tensor
    sd: Tensor

    @abstractmethod
    def residuals(self, x: Tensor) -> Tensor:
        """They are not finite where `x` is impossible."""

    @abstractmethod
    def linearised(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The residuals and their Jacobian."""

    @abstractmethod
    def allowed(self, sd: Tensor, progress: float) -> Tensor:
        """The nearest sds that may be used when this share of the fit is done."""

    def rms_errors(self, residuals: Tensor) -> dict[str, float]:
        return {
            name: float(residuals[self.groups == i].square().mean().sqrt())
            for i, name in enumerate(self.names)
        }


class LevenbergMarquardt(nn.Module):
    """Its whole state is in buffers, so that a checkpoint holds it."""

    x: Tensor
    sd: Tensor
    damping: Tensor

    def __init__(self, problem: LeastSquares) -> None:
        super().__init__()
        self._problem = problem
        self.register_buffer("x", problem.start.clone())
        self.register_buffer("sd", problem.sd.clone())
        self.register_buffer("damping", torch.tensor(1.0, dtype=torch.float64))

    def step(self, progress: float) -> Tensor:
        """Move the unknowns and then the sds, and return the residuals."""
        problem, groups = self._problem, self._problem.groups
        residuals, jacobian = problem.linearised(self.x)
        sd = self.sd[groups]
        jacobian = jacobian.nan_to_num_(0.0, 0.0, 0.0).div_(sd[:, None])
        curvature, slope = jacobian.T @ jacobian, jacobian.T @ (residuals / sd)
        cost, identity = (residuals / sd).square().sum(), torch.eye(len(slope), dtype=sd.dtype)
        for _ in range(_TRIES):
            factor, failed = torch.linalg.cholesky_ex(curvature + self.damping * identity)
            if not failed:
                trial = self.x - torch.cholesky_solve(slope[:, None], factor)[:, 0]
                if ((found := problem.residuals(trial)) / sd).square().sum() <= cost:
                    self.x, residuals = trial, found
                    self.damping = (self.damping / 3).clamp(min=1e-6)
                    break
            self.damping = (self.damping * 4).clamp(max=1e12)

        factor, failed = torch.linalg.cholesky_ex(curvature)
        if not failed:
            leverage = torch.linalg.solve_triangular(factor, jacobian.T, upper=False).square_()
            freedom = groups.bincount(1 - leverage.sum(0), len(self.sd))
            squares = groups.bincount(residuals.square(), len(self.sd))
            # Halfway on a log scale, since the two updates would otherwise chase each other.
            best = (squares / freedom.clamp(min=1e-9)).sqrt().clamp(self.sd / 4, self.sd * 4)
            self.sd = problem.allowed((best * self.sd).sqrt(), progress)
        return residuals
