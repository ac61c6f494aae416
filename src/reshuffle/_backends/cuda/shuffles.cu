// Kernels that shuffle. They make the same bits as cpu/shuffles.py.

#define LONGEST_SWAPPED (1 << 14)
#define LAST_LINK 0x8000u

// Fisher and Yates's shuffle of some whole strata, with all its steps at once.
//
// Step i draws j ≤ i, moves the row at place j to place i, and puts row i at place j. So at any
// time, a place holds the last row that drew it or, if none has, what its own step moved there.
// Each place gets a list of the rows that drew it, which ends with its own draw; and each entry
// of the result follows those lists back. A cell holds the head of its place's list in its low
// half, and its row's next link in its high half.
__device__ inline void swap_shuffle(Team team, u64 resample, const i64* bounds, i64 first_stratum,
                                    i64 strata, u32* cells, Indices indices) {
    bounds += first_stratum;
    const i64 origin = bounds[0];
    const int length = (int)(bounds[strata] - origin);
    // A word gives four draws. This numbers the words with room for each stratum's last few.
    const auto first_word = [&](i64 stratum) { return (bounds[stratum] - origin) / 4 + stratum; };
    for (i64 at = team.lane; at < first_word(strata); at += team.size) {
        const i64 stratum = last_within(strata - 1, at, first_word);
        const u64 first = 4 * (at - first_word(stratum)), n = bounds[stratum + 1] - bounds[stratum];
        const u32 low = (u32)(bounds[stratum] - origin);
        u64 w = fair_word(word(resample, first_stratum + stratum), first / 4,
                          (first + 1) * (first + 2) * (first + 3) * (first + 4));
        for (u64 i = first; i < first + 4 && i < n; w *= ++i) {
            const u32 j = low + (u32)__umul64hi(w, i + 1);
            cells[low + i] = j << 16 | LAST_LINK | j;
        }
    }
    team.sync();
    for (int i = team.lane; i < length; i += team.size) {
        const u32 j = cells[i] >> 16;
        u32 seen = cells[j], expected;
        do {
            expected = seen;
            seen = atomicCAS(cells + j, expected, (expected & 0xFFFF0000u) | i);
        } while (seen != expected);
        atomicXor(cells + i, (j ^ seen) << 16);
    }
    team.sync();
    for (int at = team.lane; at < length; at += team.size) {
        int found = -1;
        for (u32 place = at, time = length, link; found < 0; time = place, place = link ^ LAST_LINK)
            for (link = cells[place] & 0xFFFF; link < LAST_LINK; link = cells[link] >> 16)
                if (link < time && (int)link > found) found = link;
        indices.set(origin + at, origin + found);
    }
    team.sync();
}

__device__ inline u32 feistel_step(u32 moving, u32 fixed, u64 key, u32 size) {
    u32 h = (fixed + (u32)key) * 0x21F0AAADu;
    h = (h ^ (h >> 15) ^ (u32)(key >> 32)) * 0x735A2D97u;
    const u32 moved = moving + (((h >> 16) * size) >> 16);
    return moved < size ? moved : moved - size;
}

// The entries from `from` to `to` of a long stratum's shuffle.
__device__ inline void keyed_shuffle(Team team, u64 stream, i64 low, i64 n, i64 from, i64 to,
                                     Indices indices) {
    const u32 columns = ((u32)sqrt((double)n) / 64 + 1) * 64;
    const u32 lines = (u32)((n + columns - 1) / columns);
    u64 keys[8];
    for (int step = 0; step < 8; step++) keys[step] = word(stream, step);
    for (i64 at = from + team.lane; at < to; at += team.size) {
        u32 cell = (u32)at;
        do {
            u32 line = cell / columns, column = cell % columns;
            for (int step = 0; step < 8; step += 2) {
                line = feistel_step(line, column, keys[step], lines);
                column = feistel_step(column, line, keys[step + 1], columns);
            }
            cell = line * columns + column;
        } while (cell >= n);
        indices.set(low + at, low + cell);
    }
}

// A task is a window of LONGEST_SWAPPED rows of one resample: the short strata that start in it,
// and its share of any long ones. `spill` stands in for shared memory on a card with too little.
KERNEL(shuffles, u64 key, i64 start, ARRAY1(const i64, bounds), ARRAY1(const int, order),
       ARRAY2(int, out), ARRAY1(u32, spill)) {
    extern __shared__ u32 cells[];
    TEAMS;
    const i64 strata = bounds_0 - 1, windows = rows / out_0;
    const i64 room = lesser(bounds[strata], LONGEST_SWAPPED);
    const i64 from = row % windows * LONGEST_SWAPPED, to = from + LONGEST_SWAPPED;
    const i64 end = lesser(stratum_of(bounds, strata, to - 1) + 1, strata);
    const u64 resample = word(key, start + row / windows);
    INDICES(row / windows);
    for (i64 stratum = stratum_of(bounds, strata, from), next; stratum < end; stratum = next) {
        const i64 low = bounds[stratum], n = bounds[stratum + 1] - low;
        next = stratum + 1;
        if (n > LONGEST_SWAPPED) {
            keyed_shuffle(team, word(resample, stratum), low, n, greater(from - low, 0),
                          lesser(to - low, n), indices);
        } else if (low >= from) {
            next = lesser(stratum_of(bounds, strata, low + room), end);
            if (spill_0)
                swap_shuffle(team, resample, bounds, stratum, next - stratum, spill + row * room, indices);
            else
                swap_shuffle(team, resample, bounds, stratum, next - stratum,
                             cells + threadIdx.x / lanes * room, indices);
        }
    }
}

KERNEL(ranked_shuffles, ARRAY1(const u64, ranks), ARRAY1(const i64, bounds), ARRAY2(int, out)) {
    THREAD;
    u64 rank = ranks[thread];
    for (i64 stratum = 0; stratum < bounds_0 - 1; stratum++) {
        int* const order = out + thread * out_1 + bounds[stratum];
        for (i64 i = 0; i < bounds[stratum + 1] - bounds[stratum]; rank /= ++i) {
            const i64 j = i - (i64)(rank % (i + 1));
            if (j != i) order[i] = order[j];
            order[j] = (int)(bounds[stratum] + i);
        }
    }
}
