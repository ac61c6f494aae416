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
        atomicOr(members, (among ^ earlier) << shift);  // Other lanes' strata share these words.
        if (shift + n > 64) atomicOr(members + 1, (among ^ earlier) >> (64 - shift));
        earlier = among;
    }
}

// Move `count` random rows from one mask to another. Rows are tried in a fixed order, a team's
// worth at a time, and the first that the giver has are taken.
__device__ inline void move_rows(Team team, u64 stream, u64 counter, i64 low, u64 n, i64 count,
                                 u64* giver, u64* taker) {
    const int shift = n <= MOST_ROWS_FOR_FOUR_DRAWS ? 2 : 1;
    for (i64 tried = 0; count;) {
        const i64 own = tried + team.lane;
        u64 w = fair_word(stream, counter + (own >> shift), shift == 2 ? n * n * n * n : n * n);
        for (int digit = own & ((1 << shift) - 1); digit; digit--) w *= n;
        const i64 position = low + __umul64hi(w, n);
        const u64 bit = 1ULL << (position & 63);
        const u32 held = team.ballot(giver[position >> 6] & bit);
        const bool in_turn = __popc(held & ((1u << team.lane) - 1)) < count;
        team.sync();
        // Two lanes may try one row, and then only one moves it.
        const bool moves = in_turn && (held >> team.lane & 1) &&
                           (atomicAnd(giver + (position >> 6), ~bit) & bit);
        if (moves) atomicOr(taker + (position >> 6), bit);
        tried += __popc(team.ballot(in_turn));
        count -= __popc(team.ballot(moves));
        team.sync();
    }
}

__device__ inline void deal_long_stratum(Team team, u64 resample, i64 first_stream, i64 low, i64 high,
                                         const i64* sizes, i64 groups, u64* masks, i64 words) {
    u64* const pool = masks + (groups - 1) * words;
    const i64 first = low >> 6, end = (high + 63) >> 6;
    for (i64 at = first + team.lane; at < end; at += team.size) pool[at] |= bits_between(at, low, high);
    for (i64 group = 0, free_rows = high - low; group < groups - 1; free_rows -= sizes[group++]) {
        if (sizes[group] == 0) continue;
        u64* const members = masks + group * words;
        const u64 stream = word(resample, first_stream + group);
        // Each row joins with probability chance / 64, at the cost of a word for each binary digit.
        const i64 chance = 65 * sizes[group] / free_rows;
        const int lowest = __popcll((chance & -chance) - 1), digits = 0 < chance && chance < 64 ? 6 - lowest : 0;
        i64 joined = 0;
        for (i64 at = first + team.lane; chance && at < end; at += team.size) {
            u64 bits = chance >= 64 ? ~0ULL : 0;
            for (int digit = 0; digit < digits; digit++) {
                const u64 w = word(stream, (at - first) * digits + digit);
                bits = (chance >> (lowest + digit)) & 1 ? bits | w : bits & w;
            }
            bits &= pool[at] & bits_between(at, low, high);
            members[at] |= bits;
            pool[at] ^= bits;
            joined += __popcll(bits);
        }
        const i64 excess = team.reduce(joined, Sum()) - sizes[group];
        team.sync();
        move_rows(team, stream, (end - first) * digits, low, high - low,
                  excess < 0 ? -excess : excess, excess > 0 ? members : pool, excess > 0 ? pool : members);
    }
    team.sync();
}

// A team, of at most a warp, deals each long stratum together, and then shares out the short ones.
KERNEL(group_masks, u64 key, i64 start, ARRAY1(const i64, bounds), ARRAY2(const i64, sizes),
       ARRAY3(u64, out)) {
    TEAMS;
    u64* const masks = out + row * out_1 * out_2;
    for (i64 at = lane; at < out_1 * out_2; at += lanes) masks[at] = 0;
    team.sync();
    const u64 resample = word(key, start + row);
    for (i64 stratum = 0; stratum < sizes_0; stratum++)
        if (bounds[stratum + 1] - bounds[stratum] > 64)
            deal_long_stratum(team, resample, stratum * sizes_1, bounds[stratum], bounds[stratum + 1],
                              sizes + stratum * sizes_1, sizes_1, masks, out_2);
    for (i64 stratum = lane; stratum < sizes_0; stratum += lanes) {
        const i64 n = bounds[stratum + 1] - bounds[stratum];
        if (0 < n && n <= 64)
            deal_short_stratum(word(resample, stratum * sizes_1), bounds[stratum], n,
                               sizes + stratum * sizes_1, sizes_1, masks, out_2);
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
