// Kernels that visit rows in a given order. Each has a namesake in cpu/ordered.py.

KERNEL(indexed_sums, ARRAY2(const int, indices), ARRAY1(const i64, cuts),
       ARRAY2(const double, terms), ARRAY4(double, out)) {
    ALONG_ROWS;
    const i64 part = lane % out_0, cell = lane / out_0 % out_2, term = lane / (out_0 * out_2);
    double sum = 0;
    for (i64 at = cuts[cell] + part; at < cuts[cell + 1]; at += out_0)
        sum += terms[term * terms_1 + indices[row * indices_1 + at]];
    out[((part * out_1 + term) * out_2 + cell) * rows + row] = sum;
}

// Here a row is one feature's segment, whose values are at order[bounds[segment]] onward.
KERNEL(segment_sums, ARRAY2(const double, values), ARRAY1(const i64, order),
       ARRAY1(const i64, bounds), ARRAY3(double, out)) {
    ALONG_ROWS;
    const i64 feature = row / out_2, segment = row % out_2;
    double sum = 0;
    for (i64 at = bounds[segment] + lane; at < bounds[segment + 1]; at += lanes)
        sum += values[feature * values_1 + order[at]];
    out[lane * rows + row] = sum;
}

// The next two have one lane for each feature.
KERNEL(positions, ARRAY2(const int, weights), ARRAY2(const int, order), ARRAY2(const i64, targets),
       ARRAY2(const double, before), i64 place, ARRAY3(i64, out)) {
    ACROSS_ROWS;
    const i64 n = order_1;
    const int* const weight = weights + row * weights_1;
    const int* const sorted = order + lane * n;
    i64 at = place;
    i64 reached = (i64)before[lesser(lane, before_0 - 1) * before_1 + lesser(row, before_1 - 1)];
    for (i64 k = 0; k < targets_0; k++) {
        const i64 target = targets[k * targets_1 + lesser(row, targets_1 - 1)];
        while (at && reached > target) reached -= weight[sorted[--at]];
        while (at + 1 < n && reached + weight[sorted[at]] <= target) reached += weight[sorted[at++]];
        out[(k * lanes + lane) * rows + row] = at;
    }
}

KERNEL(excursions, ARRAY2(const int, members), ARRAY2(const int, order), ARRAY2(const int, ends),
       i64 up, i64 down, ARRAY3(i64, out)) {
    ACROSS_ROWS;
    const i64 n = order_1;
    i64 height = 0, highest = 0, lowest = 0;
    for (i64 at = 0; at < n; at++) {
        height += members[row * n + order[lane * n + at]] ? up : -down;
        if (!ends[lane * n + at]) continue;
        if (height > highest) highest = height;
        if (height < lowest) lowest = height;
    }
    out[lane * rows + row] = highest;
    out[(lanes + lane) * rows + row] = lowest;
}
