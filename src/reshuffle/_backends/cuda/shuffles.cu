// Kernels that shuffle. They make the same bits as cpu/shuffles.py.

#define LONGEST_SWAPPED (1 << 14)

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
