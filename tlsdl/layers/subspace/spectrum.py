"""Read from a scan's eigenvalues where its noise ends."""

from dataclasses import dataclass

import numpy as np

from tlsdl.compute.arrays import Array, unit

ROUNDING = 1e-6  # A float32 Gram matrix is noise below this share of its largest eigenvalue.
MOST_FRAMES = 400
GAP = (
    28  # Neighbouring eigenvalues differ by more at low ranks and in few frames: a gap is 1 + this / √(rank · frames).
)


def noise_edge(power: Array, steepness: float = 1) -> float:
    """The most that noise could reach among these falling, positive eigenvalues.

    Near its edge, noise falls with the 2/3 power of rank (Onatski 2010), so extrapolate from a quarter and a half.
    """
    quarter, half = power[len(power) // 4], power[len(power) // 2]
    return float(1.1 * quarter * (quarter / half) ** (steepness / (2 ** (2 / 3) - 1)))


@dataclass(frozen=True)
class Spectrum:
    """What the eigenvalues of a scan's independent frames show.

    signals : how many stand above its own noise, whatever the noise's smoothness in space and time.
    clear : how many lie before a gap with only noise beyond it; 0 without such a gap, as in real scans.
    white : the share of the variance that lies in noise as strong as the median eigenvalue.
    """

    signals: int
    clear: int
    white: float

    @classmethod
    def of(cls, Y: Array, independent: int) -> "Spectrum":
        """`Y` is frames × some voxels. Frames are given one length, or a bright one would count as a signal."""
        frames = unit(Y[np.linspace(0, len(Y) - 1, min(independent, MOST_FRAMES)).round().astype(int)], 1)
        power = np.linalg.eigvalsh((frames @ frames.T).astype(float))[::-1][: np.count_nonzero(Y.any(0))]
        power = np.maximum(power, floor := ROUNDING * power[0])
        rank, n = np.count_nonzero(power > floor), len(power)
        # Noise so smooth that it fades into rounding has no more dimensions than that. A sudden end is a gap.
        edge = noise_edge(power if power[rank - 1] > 100 * floor and 4 * rank <= n else power[:rank])
        signals, gaps = (
            int(np.count_nonzero(power > edge)),
            power[:-1] > (1 + GAP / np.sqrt(n * np.arange(1, n))) * power[1:],
        )
        ends = [end for end in np.flatnonzero(gaps[: n // 4 + 1]) + 1 if end >= signals > 0]
        clear = int(ends[-1]) if ends else 0
        return cls(clear or signals, clear, float(np.median(power) * len(frames) / power.sum()))
