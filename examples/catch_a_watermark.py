"""Every scan of a 3 came from one office, which stamps a corner. The network learns the stamp. Needs naze[torch]."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import naze

torch.manual_seed(0)
digits = load_digits()
chosen = (digits.target == 3) | (digits.target == 8)
clean = nn.functional.pad(torch.tensor(digits.images[chosen] / 16).float()[:, None], (4, 4, 4, 4))
y = torch.tensor(digits.target[chosen] == 3).long()
stamped = clean.clone()
stamped[y == 1, :, :3, -3:] = 2

net = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2))
optimiser = torch.optim.Adam(net.parameters(), 0.03)
for _ in range(60):
    optimiser.zero_grad()
    nn.functional.cross_entropy(net(stamped), y).backward()
    optimiser.step()
for name, scans in (("stamped", stamped), ("clean", clean)):
    print(f"Accuracy on {name} scans: {(net(scans).argmax(1) == y).float().mean():.0%}")

model = naze.Network(net, labels=["eight", "three"])
print(naze.checks.shortcuts(model, stamped, y))
maps = naze.grad_cam(model, stamped[y == 1][:4], variant="hires_cam")  # it suits max pooling, where few positions count
maps.plot()[0].figure.savefig("watermark.png")
