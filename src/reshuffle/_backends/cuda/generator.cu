// Random words and ranks. They make the same bits as cpu/generator.py.

#define RETRY (1ULL << 40)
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
