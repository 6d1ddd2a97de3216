"""Pad runs of rows of uneven length to a few lengths, since each length is compiled for."""

from __future__ import annotations

import numpy as np

from mlefit._runtime import Indices, Mask

_MOST_PADDING = 4  # times a run's own length
_FREE_ROWS = 16  # padding up to this length costs less than another compilation


def bucket_lengths(lengths: Indices) -> Indices:
    """The length that each run is padded to. Similar data get the same lengths again."""
    padded, pending = np.zeros_like(lengths), lengths > 0
    while pending.any():
        longest = int(lengths[pending].max())
        grain = 1 << max(longest.bit_length() - 3, 0)
        bucket = -(-longest // grain) * grain
        members = pending & ((_MOST_PADDING * lengths > bucket) | (bucket <= _FREE_ROWS))
        padded[members], pending = bucket, pending & ~members
    return padded


def padded_rows(starts: Indices, lengths: Indices, length: int) -> tuple[Indices, Mask]:
    """Row numbers with one line per run, and which are real. Padding repeats a run's first row."""
    steps = np.arange(length)
    mask = steps < lengths[:, None]
    return starts[:, None] + steps * mask, mask
