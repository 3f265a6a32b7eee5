/* The 256-bit steps that the AVX2 and AVX-512 lanes share. A quad is four wide values. */

LEAF __m256 halves_to_floats(__m128i halves, int kind) {
    if (kind == FLOAT16) return _mm256_cvtph_ps(halves);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

LEAF __m128i low_words(__m256i v) {
    return _mm_packus_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
}

/* Rounding cannot carry out of a NaN here: each one is quiet, and its payload came from a half. */
LEAF __m128i floats_to_halves(__m256 floats, int kind) {
    if (kind == FLOAT16) return _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT);
    __m256i bits = _mm256_castps_si256(floats);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
    return low_words(_mm256_srli_epi32(bits, 16));
}

/* After a plain cast, GCC carries a loop's sums in both types, and runs out of registers. */
LEAF __m256i as_integers(__m256d reals) {
    __m256i bits = _mm256_castpd_si256(reals);
    __asm__("" : "+v"(bits));
    return bits;
}

LEAF __m256i quad_add(__m256i a, __m256i b, int kind) {
    if (!is_float(kind)) return _mm256_add_epi64(a, b);
    return as_integers(_mm256_add_pd(_mm256_castsi256_pd(a), _mm256_castsi256_pd(b)));
}

LEAF wide quad_total(__m256i v, int kind) {
    __m128i low = _mm256_castsi256_si128(v), high = _mm256_extracti128_si256(v, 1);
    if (is_float(kind)) {
        __m128d pair = _mm_add_pd(_mm_castsi128_pd(low), _mm_castsi128_pd(high));
        return (wide){.real = pair[0] + pair[1]};
    }
    __m128i pair = _mm_add_epi64(low, high);
    return (wide){.integer = (uint64_t)pair[0] + (uint64_t)pair[1]};
}
