// Kernels that visit rows in a given order. `Backend` says what each computes. A task is one
// feature of one resample.

#define FEATURE_TEAMS(features) TEAMS; const i64 resample = row / features, feature = row % features

KERNEL(weighted_totals, ARRAY2(const int, weights), ARRAY2(const int, table), ARRAY2(double, out)) {
    FEATURE_TEAMS(table_0);
    i64 sum = 0;
    for (i64 at = lane; at < table_1; at += lanes)
        sum += (i64)weights[resample * weights_1 + at] * table[feature * table_1 + at];
    sum = team.reduce(sum, Sum());
    if (lane == 0) out[feature * out_1 + resample] = (double)sum;
}

// The walk moves a window at a time, with a row for each lane.
KERNEL(positions, ARRAY2(const int, weights), ARRAY2(const int, order), ARRAY2(const i64, targets),
       ARRAY2(const double, before), i64 place, ARRAY3(i64, out)) {
    FEATURE_TEAMS(order_0);
    const i64 n = order_1;
    const auto weight = [&](i64 at) -> i64 {
        return 0 <= at && at < n ? weights[resample * weights_1 + order[feature * n + at]] : 0;
    };
    i64 reached = (i64)before[lesser(feature, before_0 - 1) * before_1 + lesser(resample, before_1 - 1)];
    for (i64 k = 0, window; k < targets_0; k++) {
        const i64 target = targets[k * targets_1 + lesser(resample, targets_1 - 1)];
        for (; place > 0 && reached > target; place -= lanes)
            reached -= team.reduce(weight(place - lanes + lane), Sum());
        for (;; place += lanes, reached += window) {
            const i64 through = reached + team.scan(weight(place + lane), Sum(), window);
            if (reached + window <= target && place + lanes < n) continue;
            const i64 found = place + team.reduce<int>(through <= target, Sum());
            if (lane == 0) out[(k * out_1 + feature) * out_2 + resample] = lesser(greater(found, 0), n - 1);
            break;
        }
    }
}

// Each lane walks a stretch from height 0, and is then lifted by the stretches before it.
KERNEL(excursions, ARRAY2(const int, members), ARRAY2(const int, order), ARRAY2(const int, ends),
       i64 up, i64 down, ARRAY3(i64, out)) {
    FEATURE_TEAMS(order_0);
    const i64 n = order_1, stretch = (n + lanes - 1) / lanes, unseen = -(1LL << 62);
    i64 height = 0, above = unseen, beneath = unseen, last;
    for (i64 at = feature * n + lane * stretch; at < feature * n + lesser((lane + 1) * stretch, n); at++) {
        height += members[resample * n + order[at]] ? up : -down;
        if (ends[at]) above = greater(above, height), beneath = greater(beneath, -height);
    }
    const i64 lift = team.scan(height, Sum(), last) - height;
    above = team.reduce(greater(above + lift, 0), Maximum());
    beneath = team.reduce(greater(beneath - lift, 0), Maximum());
    if (lane) return;
    out[feature * out_2 + resample] = above;
    out[(out_1 + feature) * out_2 + resample] = -beneath;
}

KERNEL(signed_totals, ARRAY3(const int, weights), ARRAY2(const int, order), ARRAY2(const int, first),
       ARRAY2(const int, end), ARRAY3(double, out), ARRAY2(i64, scratch)) {
    FEATURE_TEAMS(order_0);
    const int* const own = weights + (lesser(feature, weights_0 - 1) * weights_1 + resample) * weights_2;
    i64* const reached = scratch + row * scratch_1;
    i64 whole = 0, window;
    for (i64 at = lane; at - lane < scratch_1; at += lanes, whole += window) {
        const i64 weight = at < order_1 ? own[order[feature * order_1 + at]] : 0;
        const i64 before = whole + team.scan(weight, Sum(), window) - weight;
        if (at < scratch_1) reached[at] = before;
    }
    team.sync();
    for (i64 at = lane; at < out_2; at += lanes)
        out[(feature * out_1 + resample) * out_2 + at] =
            (double)(reached[first[feature * out_2 + at]] + reached[end[feature * out_2 + at]] - whole);
}
