"""The same jobs in Numba and lmfit, which come with the `bench` extra."""

import math

import lmfit
import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def numba_damped_cosine(starts, x, y, rate, momentum, steps):
    """Heavy-ball descent on a*exp(-k*x)*cos(b*x + c), in float32, with the gradient written by hand."""
    ends, zero, scale = np.empty_like(starts), np.float32(0), np.float32(2 / len(x))
    for run in numba.prange(len(starts)):
        a, b, c, k = starts[run]
        va = vb = vc = vk = zero
        for _ in range(steps):
            ga = gb = gc = gk = zero
            for i in range(len(x)):
                decay, angle = math.exp(-k * x[i]), b * x[i] + c
                even, odd = decay * math.cos(angle), decay * math.sin(angle)
                residual = a * even - y[i]
                ga += residual * even
                gb -= residual * odd * x[i]
                gc -= residual * odd
                gk -= residual * even * x[i]
            va, vb = momentum * va + scale * ga, momentum * vb + scale * a * gb
            vc, vk = momentum * vc + scale * a * gc, momentum * vk + scale * a * gk
            a, b, c, k = a - rate * va, b - rate * vb, c - rate * vc, k - rate * vk
        ends[run] = a, b, c, k
    return ends


def _residuals(params, x, y):
    return params["a"].value * np.sin(params["b"].value * x) - y


def lmfit_grid(a: np.ndarray, b: np.ndarray, data: tuple[np.ndarray, np.ndarray], workers: int) -> np.ndarray:
    """The sinusoid's loss over two evenly spaced axes of one length."""
    params = lmfit.create_params(**{n: {"value": v[0], "min": v[0], "max": v[-1]} for n, v in {"a": a, "b": b}.items()})
    found = lmfit.minimize(_residuals, params, "brute", args=data, Ns=len(a), keep=1, workers=workers)
    return found.brute_Jout / len(data[0])
