"""States that may be no states of the brain."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import fft
from scipy.special import betaincc, ndtri

from tlsdl.compute.arrays import Array, divide
from tlsdl.notes import Note

LEVEL = 0.005  # For each way of following motion, shared among the states.
LEAST_MOTION_R = 0.1  # Within people. In a large cohort even a negligible correlation is significant.


def motion_notes(sequences: Sequence[Array], motions: Sequence[Array], occupancy: pd.DataFrame) -> list[Note]:
    """`motions` hold each frame's framewise displacement, and NaN where it is unknown."""
    count, moving = occupancy.shape[1], []
    covariance, null, own, motion_squares = np.zeros((4, count))
    for sequence, motion in zip(sequences, motions):
        known = (sequence >= 0) & np.isfinite(motion)
        moving.append(motion[np.isfinite(motion)].mean() if known.any() else np.nan)
        if known.any():
            inside = sequence[known] == np.arange(count)[:, None]
            inside, motion = inside - inside.mean(1, keepdims=True), motion[known] - motion[known].mean()
            motion = divide(motion, motion.std())
            shifted = fft.irfft(fft.rfft(inside) * fft.rfft(motion).conj(), len(motion))  # Both are autocorrelated.
            covariance += shifted[:, 0]
            null += shifted.var(1)
            own += np.vecdot(inside, inside)
            motion_squares += motion @ motion
    within = divide(covariance, np.sqrt(own * motion_squares))
    follows = (divide(covariance, np.sqrt(null)) > -ndtri(LEVEL / count)) & (within > LEAST_MOTION_R)
    notes = [
        Note(f"{name.capitalize()} comes when the head moves (r = {r:.2f} within people), so it may be an artefact. "
             "Censor or regress out more of the motion.", "state_motion")
        for name, r in zip(occupancy.columns[follows], within[follows])
    ]  # fmt: skip
    ranks = occupancy[np.isfinite(moving)].rank().to_numpy(), pd.Series(moving).dropna().rank().to_numpy()[:, None]
    if len(ranks[0]) > 3:
        shares, means = (each - each.mean(0) for each in ranks)
        between = divide((shares * means).sum(0), np.sqrt((shares**2).sum(0) * (means**2).sum()))
        follows = (between > 0) & (betaincc(0.5, len(shares) / 2 - 1, (between**2).clip(0, 1)) / 2 < LEVEL / count)
        notes += [
            Note(f"People who move more spend longer in {name} (Spearman's r = {r:.2f}), so it may come from head "
                 "motion. In a comparison, add the covariate mean_fd.", "state_motion")
            for name, r in zip(occupancy.columns[follows], between[follows])
        ]  # fmt: skip
    return notes


def ownership_notes(sequences: Sequence[Array], occupancy: pd.DataFrame) -> list[Note]:
    """A state is one person's if they have most of its frames, and twice the share that they have of all frames."""
    frames = occupancy.fillna(0).mul([np.sum(sequence >= 0) for sequence in sequences], axis=0)
    people = np.array([name.partition("_ses-")[0] for name in occupancy.index])
    frames = frames.groupby(people).sum()
    overall, notes = frames.sum(axis=1) / frames.to_numpy().sum(), []
    for name, own in frames.items():
        person = own.idxmax()
        if not own.any():
            notes.append(Note(f"No frame is in {name}. Ask for fewer states.", "state_empty"))
        elif (share := own[person] / own.sum()) > max(0.5, 2 * overall[person]):
            text = f"{str(name).capitalize()} is mostly one person's: {person} has {share:.0%} of its frames."
            notes.append(Note(f"{text} Look at that scan.", "state_person", occupancy.index[people == person]))
    return notes
