"""A result's table of minima."""

from collections.abc import Sequence

import numpy as np
import xarray as xr


def minima_table(names: Sequence[str], params: np.ndarray, **columns: np.ndarray) -> xr.Dataset:
    """The `columns` must include the `sharpness`, which is NaN on a kink. One with two dimensions is by parameter."""
    columns = {"params": params.reshape(-1, len(names)), **columns, "kink": np.isnan(columns["sharpness"])}
    variables = {
        f"minimum_{name}": (("minimum", "parameter")[: column.ndim], column) for name, column in columns.items()
    }
    return xr.Dataset(variables, {"minimum": np.arange(len(columns["params"])), "parameter": list(names)})
