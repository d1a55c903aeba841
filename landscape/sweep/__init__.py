"""The executor: kernels are vmapped into tiles, and tiles are run in blocks on all cores."""
