"""Small networks for signals and volumes, trained to name the channel that holds a bump among noise."""

import torch
from torch import nn

N_CLASSES, WIDTH, N_STEPS = 3, 16, 200
SIGNAL, VOLUME = (256,), (16, 16, 16)


def inputs(shape, n, seed):
    generator = torch.Generator().manual_seed(seed)
    x, y = 0.3 * torch.randn(n, N_CLASSES, *shape, generator=generator), torch.arange(n) % N_CLASSES
    side = shape[0] // (16 if len(shape) == 1 else 4)
    for one, label in zip(x, y, strict=True):
        corner = torch.randint(shape[0] - side, (len(shape),), generator=generator)
        one[label, *(slice(start, start + side) for start in corner)] += 1.5
    return x, y


def for_signals(dilations, is_causal=False):
    layers = []
    for i, dilation in enumerate(dilations):
        padding = nn.ZeroPad1d((2 * dilation, 0) if is_causal else dilation)
        convolution = nn.Conv1d(WIDTH if i else N_CLASSES, WIDTH, 3, dilation=dilation)
        layers += [padding, convolution, nn.BatchNorm1d(WIDTH), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(WIDTH, N_CLASSES))


def for_volumes():
    layers = []
    for n_channels in (N_CLASSES, WIDTH):
        layers += [nn.Conv3d(n_channels, WIDTH, 3, 2, 1), nn.BatchNorm3d(WIDTH), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(WIDTH, N_CLASSES))


def trained(build, shape):
    torch.manual_seed(0)
    network, (x, y) = build(), inputs(shape, 600, seed=1)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for batch in torch.randint(len(x), (N_STEPS, 24)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
        optimiser.step()
    return network.eval()
