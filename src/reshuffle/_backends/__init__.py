"""The only code that imports numba or CuPy, or chooses where an array is worked on."""
