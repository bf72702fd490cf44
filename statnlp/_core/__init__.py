"""Internal: the Cython kernels."""
