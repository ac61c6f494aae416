// Sums of terms over a resample. Terms lie side by side, as (n, terms), so one draw serves a pack.

#define PACK 8

// One lane's sums of a few terms, in registers.
struct Pack {
    i64 first;
    int count;
    double sums[PACK];

    template <typename Value> __device__ void add(Value of_term) {
#pragma unroll
        for (int at = 0; at < PACK; at++)
            if (at < count) sums[at] += of_term(first + at);
    }
};

// `fill` adds each of this lane's draws to a pack. A term's sum goes to out[term * stride].
template <typename Fill>
__device__ inline void add_terms(Team team, i64 terms, double* out, i64 stride, Fill fill) {
    for (i64 first = 0; first < terms; first += PACK) {
        Pack pack = {first, (int)lesser(PACK, terms - first), {}};
        fill(pack);
#pragma unroll
        for (int at = 0; at < PACK; at++) {
            if (at >= pack.count) break;
            const double sum = team.reduce(pack.sums[at], Sum());
            if (team.lane == 0) out[(first + at) * stride] = sum;
        }
    }
}

// A task is one cell of one resample.
KERNEL(indexed_sums, ARRAY2(const int, indices), ARRAY1(const i64, cuts),
       ARRAY2(const double, terms), ARRAY3(double, out)) {
    TEAMS;
    const i64 resample = row / out_1, cell = row % out_1;
    add_terms(team, terms_1, out + cell * out_2 + resample, out_1 * out_2, [&](Pack& pack) {
        for (i64 at = cuts[cell] + lane; at < cuts[cell + 1]; at += lanes) {
            const double* const drawn = terms + indices[resample * indices_1 + at] * terms_1;
            pack.add([&](i64 term) { return drawn[term]; });
        }
    });
}

KERNEL(indexed_products, ARRAY2(const int, indices), ARRAY2(const double, fixed),
       ARRAY2(const double, moving), ARRAY2(double, out)) {
    TEAMS;
    add_terms(team, fixed_1, out + row, rows, [&](Pack& pack) {
        for (i64 at = lane; at < indices_1; at += lanes) {
            const double* const drawn = moving + indices[row * indices_1 + at] * moving_1;
            pack.add([&](i64 term) { return fixed[at * fixed_1 + term] * drawn[term]; });
        }
    });
}

// A task is one column of one resample. Each stratum of `moving` is rotated by its own shift.
KERNEL(shifted_products, ARRAY2(const int, shifts), ARRAY1(const i64, bounds),
       ARRAY2(const double, fixed), ARRAY2(const double, moving), ARRAY2(double, out)) {
    TEAMS;
    const i64 first = row / out_1 * fixed_1, resample = row % out_1;
    double sum = 0;
    for (i64 stratum = 0; stratum < shifts_1; stratum++) {
        const i64 start = first + bounds[stratum], size = first + bounds[stratum + 1] - start;
        for (i64 at = lane; at < size; at += lanes) {
            const i64 moved = at + shifts[resample * shifts_1 + stratum];
            sum += fixed[start + at] * moving[start + moved - (moved < size ? 0 : size)];
        }
    }
    sum = team.reduce(sum, Sum());
    if (lane == 0) out[row] = sum;
}

// A task is one feature's segment, whose values are at order[bounds[segment]] onward.
KERNEL(segment_sums, ARRAY2(const double, values), ARRAY1(const i64, order),
       ARRAY1(const i64, bounds), ARRAY2(double, out)) {
    TEAMS;
    const i64 feature = row / out_1, segment = row % out_1;
    double sum = 0;
    for (i64 at = bounds[segment] + lane; at < bounds[segment + 1]; at += lanes)
        sum += values[feature * values_1 + order[at]];
    sum = team.reduce(sum, Sum());
    if (lane == 0) out[row] = sum;
}

// Finishes the sums of kernels whose threads go across resamples, and so form no teams.
KERNEL(add_parts, ARRAY2(const double, parts), ARRAY1(double, out)) {
    THREAD;
    double sum = 0;
    for (i64 part = 0; part < parts_0; part++) sum += parts[part * parts_1 + thread];
    out[thread] = sum;
}
