"""Tables in; NetCDF, NPZ, CSV and stores in and out. No JAX."""
