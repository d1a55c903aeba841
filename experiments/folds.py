"""The weights at which a penalty on the frequency removes each of the sinusoid's bad minima."""

import numpy as np
from output import Output

import landscape as ls

out = Output.from_command_line(__doc__)
taxed, plain = ls.sinusoid().with_penalty("w*b^2"), ls.Descent("sgd", 0.01, steps=10_000)
starts = {"b": np.linspace(0.05, 3, out.size(296, 30))}
tracks = ls.continuation(taxed, {"w": np.linspace(0, 0.1, out.size(101, 6))}, starts, plain)
out.save(tracks, "folds.png")
rescue = ls.boundary(
    taxed.start_at(b=2), {"w": np.linspace(0, 0.1, out.size(256, 9))}, plain, tolerance=out.size(None, 1e-3)
)

out.report(
    folds={
        "w": tracks.fold_at,
        "b": tracks.fold_params.sel(parameter="b"),
        "b_with_no_penalty": tracks.branch_params.sel(parameter="b", w=0, branch=tracks.fold_branch),
    },
    share_of_the_best={"w": tracks.w, "share": tracks.branch_share.sel(branch=0)},
    changes_from_b_2={"w": rescue.crossing, "basin_above": rescue.basin_above},
)
