// `Backend.maximum_counts` in two passes. Each lane has a stretch of the ordered features.

__device__ inline double infinity() { return 1.0 / (double)(blockDim.x == 0); }

__device__ inline double running_maximum(double running, double score, i64 sign) {
    const double value = sign ? score * sign : (score < 0 ? -score : score);
    return value != value ? infinity() : (value > running ? value : running);
}

KERNEL(stretch_maxima, ARRAY2(const double, scores), i64 sign, ARRAY1(const int, order),
       ARRAY2(double, maxima)) {
    ACROSS_ROWS;
    const i64 stretch = (order_0 + lanes - 1) / lanes;
    double running = -infinity();
    for (i64 step = lane * stretch; step < lesser((lane + 1) * stretch, order_0); step++)
        running = running_maximum(running, scores[order[step] * rows + row], sign);
    maxima[lane * rows + row] = running;
}

KERNEL(maximum_hits, ARRAY2(const double, scores), i64 sign, ARRAY1(const int, order),
       ARRAY2(const double, maxima), ARRAY1(const double, bars), ARRAY2(bool, hits)) {
    ACROSS_ROWS;
    const i64 stretch = (order_0 + lanes - 1) / lanes;
    double running = -infinity();
    for (i64 earlier = 0; earlier < lane; earlier++)
        running = running_maximum(running, maxima[earlier * rows + row], 1);
    for (i64 step = lane * stretch; step < lesser((lane + 1) * stretch, order_0); step++) {
        running = running_maximum(running, scores[order[step] * rows + row], sign);
        hits[step * rows + row] = running >= bars[step];
    }
}
