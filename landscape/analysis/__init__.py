"""The jobs, and the reasoning that turns end points into labels and boundaries."""
