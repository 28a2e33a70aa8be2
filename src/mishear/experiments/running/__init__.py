"""Workers, pools, Dask and estimates."""
