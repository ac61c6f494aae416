// Kernels that draw rows with replacement. They make the same bits as cpu/replacement.py.

// Calls visit(slot, row drawn) for this lane's share of one resample with replacement.
template <typename Visit>
__device__ inline void each_draw(u64 resample, const i64* bounds, i64 strata, i64 omit_one,
                                 i64 lane, i64 lanes, Visit visit) {
    const bool by_stratum = strata >= lanes;
    for (i64 stratum = by_stratum ? lane : 0; stratum < strata; stratum += by_stratum ? lanes : 1) {
        const u64 stream = word(resample, stratum);
        const i64 low = bounds[stratum], n = bounds[stratum + 1] - low;
        const u64 omitted = omit_one ? below(stream, n + 4, n) : n;
        const u64 bound = n - omit_one, square = bound * bound;
        const i64 per_word = bound <= MOST_ROWS_FOR_FOUR_DRAWS ? 4 : 2;
        const u64 span = per_word == 4 ? square * square : square;
        for (i64 at = by_stratum ? 0 : lane; at * per_word < n; at += by_stratum ? 1 : lanes) {
            u64 w = fair_word(stream, at, span);
            for (i64 slot = at * per_word; slot < lesser((at + 1) * per_word, n); slot++) {
                const u64 drawn = __umul64hi(w, bound);
                visit(low + slot, low + (i64)(drawn + (drawn >= omitted)));
                w *= bound;
            }
        }
    }
}

KERNEL(replacements, u64 key, i64 start, ARRAY1(const i64, bounds), i64 omit_one, i64 counted,
       ARRAY2(int, out)) {
    ALONG_ROWS;
    int* const target = out + row * out_1;
    each_draw(word(key, start + row), bounds, bounds_0 - 1, omit_one, lane, lanes,
              [&](i64 slot, i64 drawn) {
                  if (counted) atomicAdd(target + drawn, 1); else target[slot] = (int)drawn;
              });
}

KERNEL(replacement_sums, u64 key, i64 start, ARRAY1(const i64, bounds), i64 omit_one,
       ARRAY2(const double, terms), ARRAY3(double, out)) {
    ACROSS_ROWS;
    for (i64 term = 0; term < terms_0; term++) {
        const double* const values = terms + term * terms_1;
        double sum = 0;
        each_draw(word(key, start + row), bounds, bounds_0 - 1, omit_one, lane, lanes,
                  [&](i64, i64 drawn) { sum += values[drawn]; });
        out[(lane * terms_0 + term) * rows + row] = sum;
    }
}
