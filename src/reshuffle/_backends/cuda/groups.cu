// Kernels that draw sign flips and relabellings. They make the same bits as cpu/groups.py.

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

// The rows of a short stratum that draw one of its first `places`.
__device__ inline u64 rows_among(u64 stream, i64 n, u64 places) {
    u64 w = 0, among = 0;
    for (i64 at = 0; at < n; w *= n - at++) {
        if (at % 8 == 0) {
            u64 span = 1;
            for (i64 ahead = at; ahead < lesser(at + 8, n); ahead++) span *= n - ahead;
            w = fair_word(stream, at / 8, span);
        }
        const u64 inside = __umul64hi(w, n - at) < places;
        places -= inside;
        among |= inside << at;
    }
    return among;
}

__device__ inline void deal_short_stratum(u64 stream, i64 low, i64 n, const i64* sizes, i64 groups,
                                          u64* masks, i64 words) {
    const int shift = low & 63;
    u64 places = 0, earlier = 0;
    for (i64 group = 0; group < groups; group++) {
        places += sizes[group];
        const u64 among = group < groups - 1 ? rows_among(stream, n, places) : ~0ULL >> (64 - n);
        u64* const members = masks + group * words + (low >> 6);
        members[0] |= (among ^ earlier) << shift;
        if (shift + n > 64) members[1] |= (among ^ earlier) >> (64 - shift);
        earlier = among;
    }
}

KERNEL(group_masks, u64 key, i64 start, ARRAY1(const i64, bounds), ARRAY2(const i64, sizes),
       ARRAY3(u64, out)) {
    THREAD;
    u64* const masks = out + thread * out_1 * out_2;
    u64* const pool = masks + (sizes_1 - 1) * out_2;
    for (i64 stratum = 0; stratum < sizes_0; stratum++) {
        const i64 low = bounds[stratum], high = bounds[stratum + 1];
        const i64 first = low >> 6, end = (high + 63) >> 6;
        const u64 n = high - low, resample = word(key, start + thread);
        if (n == 0) continue;
        if (n <= 64) {
            deal_short_stratum(word(resample, stratum * sizes_1), low, n, sizes + stratum * sizes_1,
                               sizes_1, masks, out_2);
            continue;
        }
        const int tries = n <= MOST_ROWS_FOR_FOUR_DRAWS ? 4 : 2;
        i64 free_rows = high - low;
        for (i64 at = first; at < end; at++) pool[at] |= bits_between(at, low, high);
        for (i64 group = 0; group < sizes_1 - 1; group++) {
            u64* const members = masks + group * out_2;
            const i64 size = sizes[stratum * sizes_1 + group];
            if (size == 0) continue;
            const u64 stream = word(resample, stratum * sizes_1 + group);
            u64 counter = 0;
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
                u64 w = fair_word(stream, counter++, tries == 4 ? n * n * n * n : n * n);
                for (int tried = 0; tried < tries && excess; tried++, w *= n) {
                    const i64 position = low + __umul64hi(w, n);
                    const u64 bit = giver[position >> 6] & (1ULL << (position & 63));
                    giver[position >> 6] ^= bit;
                    taker[position >> 6] |= bit;
                    excess -= bit != 0;
                }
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
