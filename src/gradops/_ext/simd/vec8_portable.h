/* vec8.h in plain C. A kernel uses one of the two members, and the compiler drops the other. */

#include "half.h"

typedef struct {
    double real[8];
    uint64_t integer[8];
} vec8;

/* Spelled out, not a loop: a struct stays in registers only if every index is a constant. */
#define LANE(number, ...) { enum { i = number }; __VA_ARGS__; }
#define EACH_LANE(...) \
    LANE(0, __VA_ARGS__) LANE(1, __VA_ARGS__) LANE(2, __VA_ARGS__) LANE(3, __VA_ARGS__) \
    LANE(4, __VA_ARGS__) LANE(5, __VA_ARGS__) LANE(6, __VA_ARGS__) LANE(7, __VA_ARGS__)
#define SET_LANE(to, source, from) \
    result.real[to] = source.real[from], result.integer[to] = source.integer[from]

LEAF double load_real(const void *p, ptrdiff_t i, int kind) {
    switch (kind) {
    case FLOAT16: return float16_to_float(((const uint16_t *)p)[i]);
    case BFLOAT16: return bfloat16_to_float(((const uint16_t *)p)[i]);
    case FLOAT32: return ((const float *)p)[i];
    default: return ((const double *)p)[i];
    }
}

LEAF uint64_t load_integer(const void *p, ptrdiff_t i, int kind) {
    switch (kind) {
    case BOOL: return ((const uint8_t *)p)[i] != 0;
    case INT8: return (uint64_t)((const int8_t *)p)[i];
    case UINT8: return ((const uint8_t *)p)[i];
    case INT16: return (uint64_t)((const int16_t *)p)[i];
    case UINT16: return ((const uint16_t *)p)[i];
    case INT32: return (uint64_t)((const int32_t *)p)[i];
    case UINT32: return ((const uint32_t *)p)[i];
    default: return ((const uint64_t *)p)[i];
    }
}

LEAF void store_item(void *p, ptrdiff_t i, double real, uint64_t integer, int kind) {
    switch (kind) {
    case BOOL: ((uint8_t *)p)[i] = integer != 0; break;
    case INT8: case UINT8: ((uint8_t *)p)[i] = (uint8_t)integer; break;
    case INT16: case UINT16: ((uint16_t *)p)[i] = (uint16_t)integer; break;
    case INT32: case UINT32: ((uint32_t *)p)[i] = (uint32_t)integer; break;
    case INT64: ((uint64_t *)p)[i] = integer; break;
    case FLOAT16: ((uint16_t *)p)[i] = float_to_float16((float)real); break;
    case BFLOAT16: ((uint16_t *)p)[i] = float_to_bfloat16((float)real); break;
    case FLOAT32: ((float *)p)[i] = (float)real; break;
    default: ((double *)p)[i] = real;
    }
}

LEAF vec8 vec8_splat(wide w) {
    vec8 result;
    EACH_LANE(result.real[i] = w.real, result.integer[i] = w.integer)
    return result;
}

LEAF vec8 vec8_load(const void *p, ptrdiff_t n, int kind) {
    vec8 result = vec8_splat((wide){.integer = 0});
    if (is_float(kind)) {
        EACH_LANE(if (i == n) return result; result.real[i] = load_real(p, i, kind))
    } else {
        EACH_LANE(if (i == n) return result; result.integer[i] = load_integer(p, i, kind))
    }
    return result;
}

LEAF void vec8_store(void *p, vec8 v, ptrdiff_t n, int kind) {
    EACH_LANE(if (i == n) return; store_item(p, i, v.real[i], v.integer[i], kind))
}

LEAF vec8 vec8_add(vec8 a, vec8 b, int kind) {
    EACH_LANE(a.real[i] += b.real[i], a.integer[i] += b.integer[i])
    return a;
}

#define vec8_accumulate vec8_add

LEAF vec8 vec8_multiply(vec8 a, vec8 b) {
    EACH_LANE(a.real[i] *= b.real[i])
    return a;
}

LEAF vec8 vec8_higher(vec8 a, vec8 b) {
    EACH_LANE(a.real[i] = b.real[i] > a.real[i] ? b.real[i] : a.real[i])
    return a;
}

LEAF vec8 vec8_where_zero(vec8 test, vec8 a, vec8 b) {
    EACH_LANE(a.real[i] = test.real[i] == 0 ? a.real[i] : b.real[i])
    return a;
}

LEAF vec8 vec8_divide(vec8 v, double divisor) {
    EACH_LANE(v.real[i] /= divisor)
    return v;
}

#define ADD_LANE(to, from) v.real[to] += v.real[from], v.integer[to] += v.integer[from]
#define ADD_LEFT_HALF(half, mirror) \
    EACH_LANE(if (i & half) ADD_LANE(i ^ mirror, ((i & -2 * half) + half - 1) ^ mirror))

LEAF vec8 vec8_prefix(vec8 v, int kind, int reverse) {
    if (reverse) {
        ADD_LEFT_HALF(1, 7) ADD_LEFT_HALF(2, 7) ADD_LEFT_HALF(4, 7)
    } else {
        ADD_LEFT_HALF(1, 0) ADD_LEFT_HALF(2, 0) ADD_LEFT_HALF(4, 0)
    }
    return v;
}

LEAF wide vec8_total(vec8 v, int kind) {
    ADD_LANE(0, 4), ADD_LANE(1, 5), ADD_LANE(2, 6), ADD_LANE(3, 7);
    ADD_LANE(0, 2), ADD_LANE(1, 3), ADD_LANE(0, 1);
    return is_float(kind) ? (wide){.real = v.real[0]} : (wide){.integer = v.integer[0]};
}

LEAF vec8 vec8_last(vec8 v, int reverse) {
    vec8 result;
    EACH_LANE(if (reverse) SET_LANE(i, v, 0); else SET_LANE(i, v, 7))
    return result;
}

LEAF vec8 vec8_uniform(vec8 v) { return vec8_last(v, 1); }

LEAF vec8 vec8_group_totals(const char *p, ptrdiff_t step, int kind) {
    vec8 result;
    for (int group = 0; group < 8; group++) {
        vec8 v = vec8_prefix(vec8_load(p + group * step, 8, kind), kind, 0);
        result.real[group] = v.real[7], result.integer[group] = v.integer[7];
    }
    return result;
}

LEAF void vec8_transpose(vec8 *v) {
#pragma GCC unroll 8
    for (int row = 1; row < 8; row++) {
        EACH_LANE(if (i < row) {
            const double above = v[i].real[row];
            v[i].real[row] = v[row].real[i], v[row].real[i] = above;
        })
    }
}
