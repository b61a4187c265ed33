import torch

from fangyan.training.muon import AdamWithMuon


def test_matrices_move_as_under_pytorchs_muon_and_the_rest_as_under_adamw():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(8, 24), (8, 24), (24, 8), (8,)]]
    ours, theirs = ([each.clone().requires_grad_() for each in start] for _ in range(2))
    rates, betas = {"lr": 0.1, "weight_decay": 0.05}, (0.9, 0.98)
    groups = [{"params": ours[:3], "muon": True, **rates}, {"params": ours[3:], "muon": False, **rates}]
    optimizers = [
        AdamWithMuon(groups, betas),
        torch.optim.Muon(theirs[:3], adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW(theirs[3:], betas=betas, **rates),
    ]
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for first, one, other in zip(start, ours, theirs, strict=True):
        assert (one - other).norm() < 0.03 * (other - first).norm()  # PyTorch's rounds to bfloat16.
