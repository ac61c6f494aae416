// Kernels that draw runs of consecutive rows. They make the same bits as cpu/blocks.py.

#define GUIDE_BITS 11

// Calls visit(slot, first row, length) for each block of one resample.
template <typename Visit>
__device__ inline void each_block(u64 stream, i64 n, i64 starts, i64 fixed, const u64* survival,
                                  const i64* guide, Visit visit) {
    for (i64 filled = 0, counter = 0; filled < n; counter += 2) {
        i64 length = fixed;
        if (!fixed) {
            const u64 w = word(stream, counter + 1);
            for (length = guide[w >> (64 - GUIDE_BITS)]; w < survival[length];) length++;
        }
        visit(filled, (i64)below(stream, counter, starts), lesser(length, n - filled));
        filled += length;
    }
}

KERNEL(blocks, u64 key, i64 start, i64 starts, i64 fixed, ARRAY1(const u64, survival),
       ARRAY1(const i64, guide), i64 counted, ARRAY2(int, out)) {
    ALONG_ROWS;
    int* const target = out + row * out_1;
    each_block(word(key, start + row), out_1, starts, fixed, survival, guide,
               [&](i64 slot, i64 first, i64 length) {
                   for (i64 at = lane; at < length; at += lanes) {
                       const i64 drawn = first + at - (first + at < out_1 ? 0 : out_1);
                       if (counted) atomicAdd(target + drawn, 1); else target[slot + at] = (int)drawn;
                   }
               });
}

// A block's place depends on those before it, so the lanes share out terms, not blocks.
KERNEL(block_sums, u64 key, i64 start, i64 starts, i64 fixed, ARRAY1(const u64, survival),
       ARRAY1(const i64, guide), ARRAY2(const double, totals), ARRAY3(double, out)) {
    ACROSS_ROWS;
    for (i64 term = 0; term < totals_0; term++) {
        const double* const reached = totals + term * totals_1;
        double sum = 0;
        if (term % lanes == lane)
            each_block(word(key, start + row), totals_1 / 2, starts, fixed, survival, guide,
                       [&](i64, i64 first, i64 length) { sum += reached[first + length] - reached[first]; });
        out[(lane * totals_0 + term) * rows + row] = sum;
    }
}
