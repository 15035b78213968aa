"""Trains a small classifier on the openreg device, and prints what happened."""

import time

import torch
from torch import nn

import openreg

torch.manual_seed(0)
points = torch.rand(2048, 2) * 2 - 1
inside_circle = (points.norm(dim=1) < 0.7).long()
points, inside_circle = points.to("openreg"), inside_circle.to("openreg")

model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2)).to("openreg")
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

print(f"Training on {points.device}")
start = time.perf_counter()
for step in range(201):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(points), inside_circle)
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"  step {step:3}  loss {loss.item():.4f}")

accuracy = (model(points).argmax(1) == inside_circle).float().mean().item()
print(f"Accuracy: {accuracy:.1%}, after {time.perf_counter() - start:.2f} s")
print(f"Peak device memory: {torch.accelerator.max_memory_allocated() / 2**20:.1f} MiB")
print(f"Ops that fell back to the CPU: {openreg.fallback_counts() or 'none'}")
