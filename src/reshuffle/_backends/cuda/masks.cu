// Kernels that read bit masks, shaped (resamples, groups, words), with row i at bit i.

KERNEL(mask_sums, ARRAY3(const u64, masks), double on, double off, ARRAY1(const i64, bounds),
       ARRAY2(const double, terms), ARRAY4(double, out)) {
    ACROSS_ROWS;
    const i64 strata = bounds_0 - 1, cell = lane % out_2, part = lane / (out_2 * out_1);
    const double* const values = terms + lane / out_2 % out_1 * terms_1;
    const u64* const mask = masks + (row * masks_1 + cell / strata) * masks_2;
    const i64 low = bounds[cell % strata], high = bounds[cell % strata + 1];
    double sum = 0;
    for (i64 at = (low >> 6) + part; 64 * at < high; at += out_0) {
        const u64 w = mask[at];
        const int end = (int)lesser(64, high - 64 * at);
        for (int bit = 64 * at < low ? (int)(low & 63) : 0; bit < end; bit++)
            sum += values[64 * at + bit] * ((w >> bit) & 1 ? on : off);
    }
    out[thread] = sum;
}

KERNEL(mask_weights, ARRAY3(const u64, masks), i64 on, i64 off, ARRAY3(int, out)) {
    ALONG_ROWS;
    for (i64 group = 0; group < out_0; group++) {
        const u64* const mask = masks + (row * masks_1 + group) * masks_2;
        for (i64 at = lane; at < out_2; at += lanes)
            out[(group * rows + row) * out_2 + at] = (int)((mask[at >> 6] >> (at & 63)) & 1 ? on : off);
    }
}

// Each lane lists a word's rows, from the slot that the words before it lead to.
KERNEL(mask_indices, ARRAY3(const u64, masks), ARRAY2(int, out)) {
    TEAMS;
    const i64 words = masks_1 * masks_2;
    int listed = 0, added;
    for (i64 at = lane; at - lane < words; at += lanes, listed += added) {
        u64 w = at < words ? masks[row * words + at] : 0;
        const int count = __popcll(w);
        int* slot = out + row * out_1 + listed + (team.scan(count, Sum(), added) - count);
        for (const i64 first = 64 * (at % masks_2); w; w &= w - 1)
            *slot++ = (int)(first + __popcll(~w & (w - 1)));
    }
}
