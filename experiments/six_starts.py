"""The six starting frequencies of the post, with its optimiser."""

from output import Output, reached

import landscape as ls

out = Output.from_command_line(__doc__)
starts = [5, 2, 1.5, 1.2, 0.6, 0.5]
sgd = ls.Descent("sgd", learning_rate=0.001, batch_size=5, seed=0, steps=out.size(10_000, 3000))

runs = ls.path(ls.sinusoid(), {"b": starts}, sgd, records=out.size(1000, 6))
out.save(runs, "six-starts.png")
out.save(runs, "six-starts.gif")

out.report(
    runs=[
        {
            "start": b,
            "status": ls.Status(runs.status.sel(b=b).item()).label,
            "minimum_b": reached(runs, "b").sel(b=b),
            "minimum_a": reached(runs, "a").sel(b=b),
            "final_params": runs.final_params.sel(b=b),
            "final_loss": runs.final_loss.sel(b=b),
        }
        for b in starts
    ]
)
