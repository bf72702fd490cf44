"""Threads, Dask, the memory budget, columns that spill, and files."""
