"""The Muon optimizer (Jordan et al. 2024): Nesterov momentum with an orthogonalized update."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
ADAMW_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Muon for weight matrices, computed in `dtype`. `torch.optim.Muon` requires bfloat16, which most CPUs emulate."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:
        """Update every matrix from its gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonalize_matrix(weight.grad.lerp(velocity, MOMENTUM).to(self._dtype))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                # Scaled to the size of an AdamW update, so that the two learning rates are comparable.
                weight.sub_(update, alpha=group["lr"] * ADAMW_UPDATE_RMS * max(weight.shape) ** 0.5)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move the singular values of `matrix` close to 1 with the quintic Newton-Schulz iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if is_tall else matrix
    x = x / x.norm().clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if is_tall else x
