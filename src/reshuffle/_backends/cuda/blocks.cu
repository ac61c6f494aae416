// Kernels that draw runs of consecutive rows. They make the same bits as cpu/blocks.py.

#define GUIDE_BITS 11

// Calls visit(slot, first row, length) for this lane's blocks of one resample. A block's draws are
// its own; only its slot depends on the blocks before it.
template <typename Visit>
__device__ inline void each_block(Team team, u64 stream, i64 n, i64 starts, i64 fixed,
                                  const u64* survival, const i64* guide, Visit visit) {
    for (i64 filled = 0, block = team.lane, added; filled < n; filled += added, block += team.size) {
        i64 length = fixed;
        if (!fixed) {
            const u64 w = word(stream, 2 * block + 1);
            for (length = guide[w >> (64 - GUIDE_BITS)]; w < survival[length];) length++;
        }
        const i64 slot = filled + team.scan(length, Sum(), added) - length;
        if (slot < n) visit(slot, (i64)below(stream, 2 * block, starts), lesser(length, n - slot));
    }
}

KERNEL(blocks, u64 key, i64 start, i64 starts, i64 fixed, ARRAY1(const u64, survival),
       ARRAY1(const i64, guide), i64 counted, ARRAY1(const int, order), ARRAY2(int, out)) {
    TEAMS;
    INDICES(row);
    each_block(team, word(key, start + row), out_1, starts, fixed, survival, guide,
               [&](i64 slot, i64 first, i64 length) {
                   for (i64 at = first; at < first + length; at++)
                       record(indices, counted, slot++, at < out_1 ? at : at - out_1);
               });
}

// `totals` run from 0, over the series twice.
KERNEL(block_sums, u64 key, i64 start, i64 starts, i64 fixed, ARRAY1(const u64, survival),
       ARRAY1(const i64, guide), ARRAY2(const double, totals), ARRAY2(double, out)) {
    TEAMS;
    add_terms(team, totals_1, out + row, rows, [&](Pack& pack) {
        each_block(team, word(key, start + row), totals_0 / 2, starts, fixed, survival, guide,
                   [&](i64, i64 first, i64 length) {
                       const double* const from = totals + first * totals_1;
                       pack.add([&](i64 term) { return from[length * totals_1 + term] - from[term]; });
                   });
    });
}
