// Kernels that draw resamples. They make the same bits as cpu/draws.py, which explains them.

#define RETRY (1ULL << 40)
#define LONGEST_SWAPPED (1 << 14)
#define GUIDE_BITS 11
#define MOST_ROWS_FOR_FOUR_DRAWS (1 << 15)

__device__ inline u64 word(u64 stream, u64 counter) {
    u64 z = stream + (counter + 1) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    return z ^ (z >> 31);
}

__device__ inline u64 fair_word(u64 stream, u64 counter, u64 span) {
    u64 w = word(stream, counter);
    if (w * span < span) {
        const u64 rejected = (0 - span) % span;
        while (w * span < rejected) w = word(stream, counter += RETRY);
    }
    return w;
}

__device__ inline u64 below(u64 stream, u64 counter, u64 bound) {
    return __umul64hi(fair_word(stream, counter, bound), bound);
}

KERNEL(distinct_ranks, u64 key, i64 count, i64 start, ARRAY1(u64, out)) {
    THREAD;
    const u64 size = count - 1;
    int bits = 10;
    while ((size - 1) >> bits) bits++;
    const int low_bits = bits / 2;
    const u64 low_mask = (1ULL << low_bits) - 1, high_mask = (1ULL << (bits - low_bits)) - 1;
    u64 rank = start + thread;
    do {
        u64 high = rank >> low_bits, low = rank & low_mask;
        for (int step = 0; step < 8; step += 2) {
            high = (high + word(word(key, step), low)) & high_mask;
            low = (low + word(word(key, step + 1), high)) & low_mask;
        }
        rank = (high << low_bits) | low;
    } while (rank >= size);
    out[thread] = rank + 1;
}

KERNEL(sign_masks, u64 key, i64 start, ARRAY3(u64, out)) {
    ALONG_ROWS;
    const u64 stream = word(key, start + row);
    for (i64 at = lane; at < out_2; at += lanes) out[row * out_2 + at] = word(stream, at);
}

__device__ inline u64 bits_between(i64 at, i64 low, i64 high) {
    u64 bits = ~0ULL;
    if (at == low >> 6) bits <<= low & 63;
    if (at == (high - 1) >> 6) bits &= ~0ULL >> (-high & 63);
    return bits;
}

KERNEL(group_masks, u64 key, i64 start, ARRAY1(const i64, bounds), ARRAY2(const i64, sizes),
       ARRAY3(u64, out)) {
    THREAD;
    u64* const masks = out + thread * out_1 * out_2;
    u64* const pool = masks + (sizes_1 - 1) * out_2;
    for (i64 stratum = 0; stratum < sizes_0; stratum++) {
        const u64 stream = word(word(key, start + thread), stratum);
        const i64 low = bounds[stratum], high = bounds[stratum + 1];
        const i64 first = low >> 6, end = (high + 63) >> 6;
        u64 counter = 0;
        i64 free_rows = high - low;
        for (i64 at = first; at < end; at++) pool[at] |= bits_between(at, low, high);
        for (i64 group = 0; group < sizes_1 - 1; group++) {
            u64* const members = masks + group * out_2;
            const i64 size = sizes[stratum * sizes_1 + group];
            if (size == 0) continue;
            const i64 chance = 65 * size / free_rows;
            const int lowest = __popcll((chance & -chance) - 1);
            i64 excess = -size;
            for (i64 at = first; chance && at < end; at++) {
                u64 bits = chance >= 64 ? ~0ULL : 0;
                for (int digit = lowest; chance < 64 && digit < 6; digit++) {
                    const u64 w = word(stream, counter++);
                    bits = (chance >> digit) & 1 ? bits | w : bits & w;
                }
                bits &= pool[at] & bits_between(at, low, high);
                members[at] |= bits;
                pool[at] ^= bits;
                excess += __popcll(bits);
            }
            u64* const giver = excess > 0 ? members : pool;
            u64* const taker = excess > 0 ? pool : members;
            for (excess = excess < 0 ? -excess : excess; excess;) {
                const i64 position = low + below(stream, counter++, high - low);
                const u64 bit = giver[position >> 6] & (1ULL << (position & 63));
                giver[position >> 6] ^= bit;
                taker[position >> 6] |= bit;
                excess -= bit != 0;
            }
            free_rows -= size;
        }
    }
}

KERNEL(ranked_group_masks, ARRAY1(const u64, ranks), ARRAY1(const i64, bounds),
       ARRAY2(const i64, sizes), ARRAY2(const u64, binomials), ARRAY3(u64, out)) {
    THREAD;
    u64* const masks = out + thread * out_1 * out_2;
    u64* const pool = masks + (sizes_1 - 1) * out_2;
    u64 rank = ranks[thread];
    for (i64 stratum = 0; stratum < sizes_0; stratum++) {
        const i64 low = bounds[stratum], high = bounds[stratum + 1];
        const i64 first = low >> 6, end = (high + 63) >> 6;
        i64 free_rows = high - low;
        for (i64 at = first; at < end; at++) pool[at] |= bits_between(at, low, high);
        for (i64 group = 0; group < sizes_1 - 1; group++) {
            const i64 size = sizes[stratum * sizes_1 + group];
            const u64 subsets = binomials[lesser(size, free_rows - size) * binomials_1 + free_rows];
            u64 digit = rank % subsets;
            rank /= subsets;
            i64 wanted = size, left = free_rows;
            for (i64 at = first; at < end; at++) {
                u64 candidates = pool[at] & bits_between(at, low, high), bits = 0;
                while (candidates && wanted) {
                    const u64 bit = candidates & (0 - candidates);
                    candidates ^= bit;
                    left--;
                    const i64 few = lesser(wanted - 1, left + 1 - wanted);
                    const u64 holding = binomials[few * binomials_1 + left];
                    if (digit >= holding) {
                        digit -= holding;
                    } else {
                        bits |= bit;
                        wanted--;
                    }
                }
                masks[group * out_2 + at] |= bits;
                pool[at] ^= bits;
            }
            free_rows -= size;
        }
    }
}

__device__ inline void insert(int* order, i64 low, i64 i, i64 j) {
    if (j != i) order[low + i] = order[low + j];
    order[low + j] = (int)(low + i);
}

__device__ inline void swap_shuffle(u64 stream, i64 low, i64 n, int* order) {
    for (u64 first = 0; first < (u64)n; first += 4) {
        const u64 span = (first + 1) * (first + 2) * (first + 3) * (first + 4);
        u64 w = fair_word(stream, first / 4, span);
        for (u64 i = first; i < first + 4 && i < (u64)n; w *= ++i)
            insert(order, low, i, __umul64hi(w, i + 1));
    }
}

__device__ inline u32 feistel_step(u32 moving, u32 fixed, u64 key, u32 size) {
    u32 h = (fixed + (u32)key) * 0x21F0AAADu;
    h = (h ^ (h >> 15) ^ (u32)(key >> 32)) * 0x735A2D97u;
    const u32 moved = moving + (((h >> 16) * size) >> 16);
    return moved < size ? moved : moved - size;
}

__device__ inline void keyed_shuffle(u64 stream, i64 low, i64 n, i64 lane, i64 lanes, int* order) {
    const u32 columns = ((u32)sqrt((double)n) / 64 + 1) * 64;
    const u32 lines = (u32)((n + columns - 1) / columns);
    u64 keys[8];
    for (int step = 0; step < 8; step++) keys[step] = word(stream, step);
    for (i64 at = lane; at < n; at += lanes) {
        u32 cell = (u32)at;
        do {
            u32 line = cell / columns, column = cell % columns;
            for (int step = 0; step < 8; step += 2) {
                line = feistel_step(line, column, keys[step], lines);
                column = feistel_step(column, line, keys[step + 1], columns);
            }
            cell = line * columns + column;
        } while (cell >= n);
        order[low + at] = (int)(low + cell);
    }
}

// A short stratum goes to one lane. A long one is shared by all.
KERNEL(shuffles, u64 key, i64 start, ARRAY1(const i64, bounds), ARRAY2(int, out)) {
    ALONG_ROWS;
    const u64 stream = word(key, start + row);
    for (i64 stratum = 0; stratum < bounds_0 - 1; stratum++) {
        const i64 low = bounds[stratum], n = bounds[stratum + 1] - low;
        if (n > LONGEST_SWAPPED)
            keyed_shuffle(word(stream, stratum), low, n, lane, lanes, out + row * out_1);
    }
    for (i64 stratum = lane; stratum < bounds_0 - 1; stratum += lanes) {
        const i64 low = bounds[stratum], n = bounds[stratum + 1] - low;
        if (n <= LONGEST_SWAPPED) swap_shuffle(word(stream, stratum), low, n, out + row * out_1);
    }
}

KERNEL(ranked_shuffles, ARRAY1(const u64, ranks), ARRAY1(const i64, bounds), ARRAY2(int, out)) {
    THREAD;
    u64 rank = ranks[thread];
    for (i64 stratum = 0; stratum < bounds_0 - 1; stratum++) {
        for (i64 i = 0; i < bounds[stratum + 1] - bounds[stratum]; i++) {
            insert(out + thread * out_1, bounds[stratum], i, i - (i64)(rank % (i + 1)));
            rank /= i + 1;
        }
    }
}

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

KERNEL(indexed_products, ARRAY2(const int, indices), ARRAY2(const double, fixed),
       ARRAY2(const double, moving), ARRAY3(double, out)) {
    ALONG_ROWS;
    const i64 n = indices_1;
    for (i64 term = 0; term < fixed_0; term++) {
        double sum = 0;
        for (i64 at = lane; at < n; at += lanes)
            sum += fixed[term * n + at] * moving[term * n + indices[row * n + at]];
        out[(lane * fixed_0 + term) * rows + row] = sum;
    }
}
