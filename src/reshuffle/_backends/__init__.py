"""The only code that imports numba or CuPy, or asks which library an array is from."""
