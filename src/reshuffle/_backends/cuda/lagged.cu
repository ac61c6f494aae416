// `Backend.lagged_sums`. The reordered series lie side by side, as (features, n, resamples), so a
// warp reads neighbours. A thread slides along one part of one series, for one lag.

KERNEL(side_by_side, ARRAY2(const double, values), ARRAY2(const int, indices), ARRAY3(double, d)) {
    ACROSS_ROWS;
    for (i64 at = 8 * lane; at < lesser(8 * lane + 8, d_1); at++)
        for (i64 feature = 0, drawn = indices[row * d_1 + at]; feature < d_0; feature++)
            d[(feature * d_1 + at) * rows + row] = values[feature * d_1 + drawn];
}

// A lane is a part, a lag and a feature. `part` has a slot for each lag, feature and resample.
#define LAGGED_PART                                                                  \
    ACROSS_ROWS;                                                                     \
    const i64 n = d_1, slots = lags_0 * d_0 * rows, slot = thread % slots;           \
    const i64 part = thread / slots, stretch = (n + out_0 - 1) / out_0;              \
    const i64 lag = lags[lane / d_0 % lags_0];                                       \
    const i64 from = lesser(part * stretch, n), to = lesser(from + stretch, n);      \
    const double* const series = d + lane % d_0 * n * rows + row

KERNEL(lagged_means, ARRAY3(const double, d), ARRAY1(const i64, lags), ARRAY2(double, out)) {
    LAGGED_PART;
    double sum = 0;
    for (i64 at = from; at < lesser(to, n - lag); at++)
        sum += series[at * rows] * series[(at + lag) * rows];
    out[part * slots + slot] = sum / (n - lag);
}

// The window of y looks back only, and so meets each pair once. That of z looks both ways.
KERNEL(lagged_windows, ARRAY3(const double, d), ARRAY1(const i64, lags), i64 bandwidth,
       ARRAY1(const double, means), ARRAY3(double, out)) {
    LAGGED_PART;
    const auto centred = [&](i64 at, i64 apart, double mean) {
        return 0 <= at && at + apart < n ? series[at * rows] * series[(at + apart) * rows] - mean : 0;
    };
    const double mean = means[slot];
    double near_y = 0, near_z = 0, squares = 0, pairs = 0, cross = 0, of_squares = 0;
    for (i64 at = greater(from - bandwidth - 1, 0); at < lesser(from + bandwidth, n); at++) {
        if (at < from) near_y += centred(at, lag, mean);
        near_z += centred(at, 0, 1);
    }
    for (i64 at = from; at < to; at++) {
        const double y = centred(at, lag, mean);
        near_y += y - centred(at - bandwidth - 1, lag, mean);
        near_z += centred(at + bandwidth, 0, 1) - centred(at - bandwidth - 1, 0, 1);
        squares += y * y;
        pairs += y * near_y;
        cross += y * near_z;
        of_squares += centred(at, 0, 1) * near_z;
    }
    double* const sums = out + part * 4 * slots + slot;
    sums[0] = squares / n;
    sums[slots] = (pairs + pairs - squares) / n;
    sums[2 * slots] = cross / n;
    sums[3 * slots] = of_squares / n;
}
