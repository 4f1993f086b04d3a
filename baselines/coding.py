"""Sparse maps for a fixed dictionary, on every voxel."""

import numpy as np

from tlsdl.compute.arrays import Array, kernel
from tlsdl.paper.operators import ada


def sparse_code(gram: Array, products: Array, penalty: float, adaptive: bool) -> Array:
    """`X` (atoms × voxels) from `DᵀD` and `DᵀY`, for atoms of length 1, by coordinate descent from zero.

    The threshold is ACSD's if `adaptive`. Otherwise this is the lasso, `½‖Y − DX‖² + penalty ‖X‖₁`.
    """
    codes = np.array(products.T, np.float32, order="C")
    _descend(gram.astype(np.float32), codes, float(penalty), adaptive)
    return np.ascontiguousarray(codes.T)


@kernel
def _descend(gram: Array, codes: Array, penalty: float, adaptive: bool) -> None:
    left = np.empty(len(gram), codes.dtype)  # Each atom's product with the voxel's residual.
    for x in codes:
        for k in range(len(x)):
            left[k], x[k] = x[k], 0
        for _ in range(100):
            moved = size = 0.0
            for k in range(len(x)):
                value = left[k] + x[k]
                new = ada(value, penalty) if adaptive else value - min(max(value, -penalty), penalty)
                step = np.float32(new - x[k])
                if step != 0:
                    x[k] = new
                    for j in range(len(x)):
                        left[j] -= step * gram[k, j]
                moved, size = max(moved, abs(float(step))), max(size, abs(new))
            if moved <= 1e-4 * size:
                break
