// What every compiled loop may use. The float functions have no branches, so that loops vectorise.
// Each passes a NaN on, as torch does. Only built-ins are used: headers would slow down compiling.

#include <stdint.h>

union Word {
    void* address;
    int64_t integer;
    double number;
};

// A step does the tasks from `begin` up to `end`.
#define KERNEL(name) extern "C" void name(const Word* words, int64_t begin, int64_t end)
#define INLINE static inline __attribute__((always_inline))

template <class T> INLINE T choose(bool condition, T yes, T no) { return condition ? yes : no; }
template <class T> INLINE T larger(T a, T b) { return choose((a > b) | (a != a), a, b); }
template <class T> INLINE T smaller(T a, T b) { return choose((a < b) | (a != a), a, b); }

// Loops are compiled without contraction, so that a * a - a * a is 0 as it is in torch.
INLINE float multiply_add(float a, float b, float c) {
#if defined(__FMA__) || defined(__aarch64__)
    return __builtin_fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

// Exact at both ends.
template <class T> INLINE T interpolated(T start, T end, T weight) {
    T gap = end - start;
    return choose(weight < T(0.5), start + weight * gap, end - (T(1) - weight) * gap);
}

INLINE float magnitude(float x) { return __builtin_fabsf(x); }
INLINE float root(float x) { return __builtin_sqrtf(x); }
INLINE float largest(float) { return __FLT_MAX__; }
INLINE float power(float x, float y) { return __builtin_powf(x, y); }
INLINE double magnitude(double x) { return __builtin_fabs(x); }
INLINE double root(double x) { return __builtin_sqrt(x); }
INLINE double logarithm(double x) { return __builtin_log(x); }
INLINE double log_one_plus(double x) { return __builtin_log1p(x); }
INLINE double largest(double) { return __DBL_MAX__; }
INLINE double power(double x, double y) { return __builtin_pow(x, y); }
INLINE double exponential(double x) { return __builtin_exp(x); }
INLINE double exp_less_one(double x) { return __builtin_expm1(x); }

// With x = n ln 2 + r, exp(x) = 2^n (1 + rest). Here |r| < 0.35, so Taylor's series soon ends.
struct Exponential {
    float scale;  // 2^n: 0 below the range of normal floats, and infinite above it
    float rest;
};

INLINE Exponential split_exponential(float x) {
    const float rounder = 12582912.0f;  // adding 1.5 × 2^23 leaves the nearest integer in the low bits
    x = choose(x < -88.0f, -88.0f, choose(x > 88.5f, 88.5f, x));
    float shifted = multiply_add(x, 1.44269504f, rounder);
    float n = shifted - rounder;
    float r = multiply_add(n, 2.12194440e-4f, multiply_add(n, -0.693359375f, x));  // ln 2 in two parts
    float series = 1.0f / 5040;
    series = multiply_add(series, r, 1.0f / 720);
    series = multiply_add(series, r, 1.0f / 120);
    series = multiply_add(series, r, 1.0f / 24);
    series = multiply_add(series, r, 1.0f / 6);
    series = multiply_add(series, r, 0.5f);
    uint32_t exponent = (__builtin_bit_cast(uint32_t, shifted) + 127) << 23;
    return {__builtin_bit_cast(float, exponent), multiply_add(r * r, series, r)};
}

INLINE float exponential(float x) {
    Exponential parts = split_exponential(x);
    return parts.scale * (1.0f + parts.rest);
}

INLINE float exp_less_one(float x) {
    Exponential parts = split_exponential(x);
    float near_zero = multiply_add(parts.scale, parts.rest, parts.scale - 1.0f);
    return choose(x > 20.0f, parts.scale * (1.0f + parts.rest), near_zero);
}

// With x = 2^n m and m near 1, log(x) = n ln 2 + 2 atanh(s), where s = (m - 1) / (m + 1).
INLINE float logarithm(float x) {
    bool is_denormal = x < __FLT_MIN__;
    uint32_t bits = __builtin_bit_cast(uint32_t, choose(is_denormal, x * 8388608.0f, x));
    int32_t exponent = int32_t(bits - 0x3f3504f3) >> 23;  // those are the bits of √½
    float m = __builtin_bit_cast(float, bits - (uint32_t(exponent) << 23));
    float n = float(exponent) - choose(is_denormal, 23.0f, 0.0f);
    float s = (m - 1.0f) / (m + 1.0f);
    float series = 2.0f / 9;
    series = multiply_add(series, s * s, 2.0f / 7);
    series = multiply_add(series, s * s, 2.0f / 5);
    series = multiply_add(series, s * s, 2.0f / 3);
    float result = multiply_add(n, 0.693147181f, multiply_add(series, s * s * s, 2.0f * s));
    float special = choose(x == 0, -__builtin_inff(), choose(x < 0, __builtin_nanf(""), x));
    return choose((x > 0) & (x <= __FLT_MAX__), result, special);
}

// The second term makes up for what rounding 1 + x has lost.
INLINE float log_one_plus(float x) {
    float sum = 1.0f + x;
    float lost = choose((sum > 0) & (sum < 4), (x - (sum - 1.0f)) / sum, 0.0f);
    return logarithm(sum) + lost;
}

template <class T> INLINE T made_finite(T x, T nan, T above, T below) {
    return choose(x != x, nan, choose(x > largest(x), above, choose(x < -largest(x), below, x)));
}

template <class T> INLINE T huber(T error, T delta) {
    T size = magnitude(error);
    return choose(size < delta, T(0.5) * size * size, delta * (size - T(0.5) * delta));
}

template <class T> INLINE T softplus(T x, T beta, T threshold) {
    return choose(x * beta > threshold, x, log_one_plus(exponential(x * beta)) / beta);
}

template <class T> INLINE T softplus_slope(T x, T threshold) {
    T grown = exponential(x);
    return choose(x > threshold, T(1), grown / (grown + T(1)));
}

template <class T> INLINE T sigmoid(T x) { return T(1) / (T(1) + exponential(-x)); }

template <class T> INLINE T silu_slope(T x) {
    T gate = sigmoid(x);
    return gate * (T(1) + x * (T(1) - gate));
}

template <class T> INLINE T hyperbolic_tangent(T x) {
    T grown = exp_less_one(T(2) * choose(x > T(20), T(20), x));
    return grown / (grown + T(2));
}
