// The steps that are written by hand, and the function that runs a plan. maths.h comes before this.

#if defined(__AVX512F__)
constexpr int LANES = 16, MOST_VECTORS = 4;  // a tile of sums must fit into the registers
#elif defined(__AVX__)
constexpr int LANES = 8, MOST_VECTORS = 2;
#else
constexpr int LANES = 4, MOST_VECTORS = 4;
#endif
constexpr int TILE_ROWS = 6;
constexpr int PANEL = 64;   // columns in one task
constexpr int DEPTH = 256;  // terms that are summed in one pass, so that a panel stays in cache

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

struct Matrix {
    const float* data;
    int64_t row_stride;
    int64_t column_stride;
};

// out = left × right, or with `adds` out += left × right, for at most VECTORS × LANES columns.
template <int VECTORS>
static void multiply_strip(float* out, int64_t out_stride, Matrix left, Matrix right, int64_t rows,
                           int64_t columns, int64_t depth, bool adds) {
    constexpr int WIDTH = VECTORS * LANES;
    alignas(64) float packed[DEPTH][WIDTH];
    for (int64_t k = 0; k < depth; ++k) {
        const float* row = right.data + k * right.row_stride;
        if (columns == WIDTH && right.column_stride == 1) {
            __builtin_memcpy(packed[k], row, sizeof packed[k]);
            continue;
        }
        if (columns < WIDTH) __builtin_memset(packed[k], 0, sizeof packed[k]);
        #pragma GCC unroll 4
        for (int64_t j = 0; j < columns; ++j) packed[k][j] = row[j * right.column_stride];
    }

    for (int64_t first = 0; first < rows; first += TILE_ROWS) {
        const float* factors[TILE_ROWS];  // a tile that overhangs repeats the last row
        #pragma GCC unroll 8
        for (int i = 0; i < TILE_ROWS; ++i)
            factors[i] = left.data + smaller(first + i, rows - 1) * left.row_stride;

        Vector sums[TILE_ROWS][VECTORS] = {};
        for (int64_t k = 0; k < depth; ++k) {
            const Vector* terms = (const Vector*) packed[k];
            #pragma GCC unroll 8
            for (int i = 0; i < TILE_ROWS; ++i) {
                float factor = factors[i][k * left.column_stride];
                #pragma GCC unroll 4
                for (int v = 0; v < VECTORS; ++v) sums[i][v] += factor * terms[v];
            }
        }

        #pragma GCC unroll 8
        for (int i = 0; i < TILE_ROWS; ++i) {
            if (first + i >= rows) break;
            float* row = out + (first + i) * out_stride;
            #pragma GCC unroll 4
            for (int v = 0; v < VECTORS; ++v) {
                Vector sum = sums[i][v];
                float* target = row + v * LANES;
                int64_t count = columns - v * LANES;
                if (count >= LANES) {
                    *(Vector*) target = adds ? *(Vector*) target + sum : sum;
                    continue;
                }
                float lanes[LANES];
                *(Vector*) lanes = sum;
                for (int64_t j = 0; j < count; ++j) target[j] = lanes[j] + (adds ? target[j] : 0);
            }
        }
    }
}

// A batch of matrix products. A task is one panel of columns of one product.
KERNEL(product) {
    int64_t rows = words[3].integer;
    int64_t columns = words[4].integer;
    int64_t depth = words[5].integer;
    int64_t panels = (columns + PANEL - 1) / PANEL;
    for (int64_t task = begin; task < end; ++task) {
        int64_t batch = task / panels;
        float* out = (float*) words[0].address + batch * rows * columns;
        Matrix left = {(float*) words[1].address + batch * words[6].integer, words[7].integer,
                       words[8].integer};
        Matrix right = {(float*) words[2].address + batch * words[9].integer, words[10].integer,
                        words[11].integer};
        int64_t first = task % panels * PANEL;
        int64_t last = smaller(first + PANEL, columns);
        for (int64_t column = first; column < last; column += MOST_VECTORS * LANES) {
            int64_t width = smaller<int64_t>(last - column, MOST_VECTORS * LANES);
            auto multiply = width <= LANES       ? multiply_strip<1>
                            : width <= 2 * LANES ? multiply_strip<2>
                                                 : multiply_strip<MOST_VECTORS>;
            for (int64_t k = 0; k < depth; k += DEPTH) {
                Matrix left_part = left;
                Matrix right_part = right;
                left_part.data += k * left.column_stride;
                right_part.data += k * right.row_stride + column * right.column_stride;
                int64_t terms = smaller<int64_t>(depth - k, DEPTH);
                multiply(out + column, columns, left_part, right_part, rows, width, terms, k > 0);
            }
        }
    }
}

// The heart of a layer norm: out = (x - mean) × scale. A task is one row.
KERNEL(standardise) {
    int64_t width = words[4].integer;
    for (int64_t row = begin; row < end; ++row) {
        float* out = (float*) words[0].address + row * width;
        const float* x = (float*) words[3].address + row * width;
        float total = 0;
        #pragma omp simd reduction(+:total)
        for (int64_t j = 0; j < width; ++j) total += x[j];
        float mean = total / width;
        float squares = 0;
        #pragma omp simd reduction(+:squares)
        for (int64_t j = 0; j < width; ++j) squares += (x[j] - mean) * (x[j] - mean);
        float scale = 1 / root(squares / width + float(words[5].number));
        #pragma omp simd
        for (int64_t j = 0; j < width; ++j) out[j] = (x[j] - mean) * scale;
        ((float*) words[1].address)[row] = mean;
        ((float*) words[2].address)[row] = scale;
    }
}

// With y = (x - mean) × scale, the gradient of x is scale × (g - mean(g) - y × mean(g × y)).
KERNEL(standardise_back) {
    int64_t width = words[5].integer;
    for (int64_t row = begin; row < end; ++row) {
        float* out = (float*) words[0].address + row * width;
        const float* g = (float*) words[1].address + row * width;
        const float* x = (float*) words[2].address + row * width;
        float mean = ((float*) words[3].address)[row];
        float scale = ((float*) words[4].address)[row];
        float total = 0;
        float weighted = 0;
        #pragma omp simd reduction(+:total, weighted)
        for (int64_t j = 0; j < width; ++j) {
            total += g[j];
            weighted += g[j] * (x[j] - mean);
        }
        float shift = total / width;
        float slope = weighted * scale * scale / width;
        #pragma omp simd
        for (int64_t j = 0; j < width; ++j) out[j] = scale * (g[j] - shift - (x[j] - mean) * slope);
    }
}

// The flags that flush denormal numbers belong to a thread. A result must not depend on which.
#if defined(__x86_64__)
INLINE unsigned float_flags() { return __builtin_ia32_stmxcsr(); }
INLINE void set_float_flags(unsigned flags) { __builtin_ia32_ldmxcsr(flags); }
#else
INLINE unsigned float_flags() { return 0; }
INLINE void set_float_flags(unsigned) {}
#endif

// Each step of the table is a function, its tasks, its threads, a count, and that many words.
extern "C" void run(const Word* step) {
    for (; step[0].address; step += 4 + step[3].integer) {
        auto function = (void (*)(const Word*, int64_t, int64_t)) step[0].address;
        int64_t tasks = step[1].integer;
        int64_t threads = step[2].integer;
        if (threads == 1) {
            function(step + 4, 0, tasks);
            continue;
        }
        unsigned flags = float_flags();
        #pragma omp parallel for num_threads(threads)
        for (int64_t part = 0; part < threads; ++part) {
            unsigned own_flags = float_flags();
            set_float_flags(flags);
            function(step + 4, tasks * part / threads, tasks * (part + 1) / threads);
            set_float_flags(own_flags);
        }
    }
}
