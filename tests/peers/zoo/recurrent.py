"""Recurrent networks with random weights."""

import torch
from torch import nn


class _Tagger(nn.Module):
    def __init__(self, kind: type[nn.LSTM | nn.GRU], bidirectional: bool) -> None:
        super().__init__()
        self.rnn = kind(20, 48, num_layers=2, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(48 * (1 + bidirectional), 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.rnn(x)[0])


def lstm() -> nn.Module:
    return _Tagger(nn.LSTM, bidirectional=True)


def gru() -> nn.Module:
    return _Tagger(nn.GRU, bidirectional=False)
