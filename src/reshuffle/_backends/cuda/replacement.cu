// Kernels that draw rows with replacement. They make the same bits as cpu/replacement.py.

// Calls visit(slot, row drawn) for each draw from the words whose first slot is in [from, to).
template <typename Visit>
__device__ inline void each_draw(u64 resample, const i64* bounds, i64 strata, i64 omit_one,
                                 i64 from, i64 to, Visit visit) {
    for (i64 stratum = stratum_of(bounds, strata, from); stratum < strata && bounds[stratum] < to;
         stratum++) {
        const u64 stream = word(resample, stratum);
        const i64 low = bounds[stratum], n = bounds[stratum + 1] - low;
        const u32 omitted = (u32)(omit_one ? below(stream, n + 4, n) : n);
        const u64 bound = n - omit_one, square = bound * bound;
        const int shift = bound <= MOST_ROWS_FOR_FOUR_DRAWS ? 2 : 1, per_word = 1 << shift;
        const u64 span = per_word == 4 ? square * square : square;
        for (i64 at = (greater(from - low, 0) + per_word - 1) >> shift;
             at << shift < lesser(n, to - low); at++) {
            u64 w = fair_word(stream, at, span);
            for (i64 slot = at << shift; slot < lesser((at + 1) << shift, n); slot++, w *= bound) {
                const u32 drawn = (u32)__umul64hi(w, bound);
                visit(low + slot, low + (drawn + (drawn >= omitted)));
            }
        }
    }
}

// Put a drawn row in its slot or, if `counted` into zeros, count it.
__device__ inline void record(Indices indices, i64 counted, i64 slot, i64 drawn) {
    if (counted) atomicAdd(indices.out + drawn, 1); else indices.set(slot, drawn);
}

KERNEL(replacements, u64 key, i64 start, ARRAY1(const i64, bounds), i64 omit_one, i64 counted,
       ARRAY1(const int, order), ARRAY2(int, out)) {
    ALONG_ROWS;
    INDICES(row);
    const i64 stretch = (out_1 + lanes - 1) / lanes;
    each_draw(word(key, start + row), bounds, bounds_0 - 1, omit_one, lane * stretch,
              (lane + 1) * stretch,
              [&](i64 slot, i64 drawn) { record(indices, counted, slot, drawn); });
}

KERNEL(replacement_sums, u64 key, i64 start, ARRAY1(const i64, bounds), i64 omit_one,
       ARRAY2(const double, terms), ARRAY2(double, out)) {
    TEAMS;
    const i64 stretch = (terms_0 + lanes - 1) / lanes;
    add_terms(team, terms_1, out + row, rows, [&](Pack& pack) {
        each_draw(word(key, start + row), bounds, bounds_0 - 1, omit_one, lane * stretch,
                  (lane + 1) * stretch, [&](i64, i64 drawn) {
                      pack.add([&](i64 term) { return terms[drawn * terms_1 + term]; });
                  });
    });
}
