"""Sizes that fix the draws' bits. The CUDA source repeats them."""

# Longer strata are shuffled by a keyed bijection, which many GPU threads can share.
LONGEST_SWAPPED = 2**14
# The top bits of a random word, which lead into the table of a stationary block's lengths.
GUIDE_BITS = 11
