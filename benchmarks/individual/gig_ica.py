"""Group-information-guided ICA (Du and Fan 2013), GIFT's method for a subject's own maps."""

import numpy as np
from scipy.optimize import minimize

from benchmarks.peers import Networks
from tlsdl.compute.arrays import Array, courses_for, orthonormal, unit

_GAUSSIAN_LOG_COSH = 0.3745672075
INDEPENDENCE = 0.2  # The negentropy's weight. Of 0.2, 0.5 and 0.8, this has the best retest gain on real scans.


def gig_ica(Y: Array, group: Array) -> Networks:
    """Each map maximises a weighted sum of its negentropy and its correlation with the group's map."""
    centred = (Y - Y.mean(1, keepdims=True)).astype(float)
    Z = orthonormal(centred).astype(float) * np.sqrt(Y.shape[1])
    references = unit(group - group.mean(1, keepdims=True), 1) @ Z.T / np.sqrt(Y.shape[1])
    maps = np.array([_unmix(Z, reference) @ Z if reference.any() else 0 * Z[0] for reference in references])
    return Networks(maps, courses_for(centred, maps))


def _unmix(Z: Array, reference: Array) -> Array:
    """`reference @ w` is the correlation with the group's map of `w @ Z`, for a `w` of length 1."""

    def contrast(w: Array) -> float:
        return float(np.mean(np.logaddexp(w @ Z, -w @ Z)) - np.log(2) - _GAUSSIAN_LOG_COSH)

    start = reference / np.linalg.norm(reference)
    # The negentropy goes through an arctangent, scaled so that the two objectives start equal.
    scale = np.tan(np.pi / 2 * min(reference @ start, 1 - 1e-9)) / contrast(start) ** 2

    def cost(vector: Array) -> tuple[float, Array]:
        w = vector / np.linalg.norm(vector)
        excess = contrast(w)
        value = INDEPENDENCE * 2 / np.pi * np.arctan(scale * excess**2) + (1 - INDEPENDENCE) * reference @ w
        slope = 4 / np.pi * scale * excess / (1 + (scale * excess**2) ** 2)
        gradient = INDEPENDENCE * slope * Z @ np.tanh(w @ Z) / Z.shape[1] + (1 - INDEPENDENCE) * reference
        return -value, -(gradient - w * (w @ gradient)) / np.linalg.norm(vector)

    found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
    return found / np.linalg.norm(found)
