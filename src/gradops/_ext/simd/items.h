/* Rearranging items of 1, 2, 4 or 8 bytes, at any alignment. `size` is a constant throughout. */
#pragma once

#include "compiler.h"

#ifdef HAS_SSE2
#define INTERLEAVE(half, a, b) \
    (size == 1 ? _mm_unpack##half##_epi8(a, b) : size == 2 ? _mm_unpack##half##_epi16(a, b) \
     : size == 4 ? _mm_unpack##half##_epi32(a, b) : _mm_unpack##half##_epi64(a, b))
#endif

/* Transposes a square whose sides are 16 bytes: those at `offset` in each of the `columns`. The
 * rows are written in order, so each may overlap the one before. */
LEAF void transpose_square(char *dst, ptrdiff_t dst_step, char *const *columns, ptrdiff_t offset,
                           int size) {
    const int side = 16 / size;
#ifdef HAS_SSE2
    __m128i rows[16], mixed[16];
    for (int i = 0; i < side; i++) rows[i] = _mm_loadu_si128((const __m128i *)(columns[i] + offset));
    /* Each perfect shuffle rotates the bits of an item's (row, column) number by one. */
    for (int round = 1; round < side; round *= 2) {
        for (int i = 0; i < side / 2; i++) {
            mixed[2 * i] = INTERLEAVE(lo, rows[i], rows[i + side / 2]);
            mixed[2 * i + 1] = INTERLEAVE(hi, rows[i], rows[i + side / 2]);
        }
        for (int i = 0; i < side; i++) rows[i] = mixed[i];
    }
    for (int i = 0; i < side; i++) _mm_storeu_si128((__m128i *)(dst + i * dst_step), rows[i]);
#else
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++)
            memcpy(dst + i * dst_step + j * size, columns[j] + offset + i * size, size);
#endif
}

#define TAKE_EVERY(stride) \
    for (ptrdiff_t i = 0; i < n; i++) memcpy(dst + i * size, src + i * (stride) * size, size)

/* Packs n items that lie `step` bytes apart, if the compiler can vectorise that. */
LEAF int pack_near_items(char *__restrict dst, const char *__restrict src, ptrdiff_t n,
                         ptrdiff_t step, int size) {
    if (step == 2 * size) TAKE_EVERY(2);
    else if (step == 3 * size) TAKE_EVERY(3);
    else if (step == 4 * size) TAKE_EVERY(4);
    else if (step == 8 && size == 1) TAKE_EVERY(8);
    else if (step == -size) TAKE_EVERY(-1);
    else return 0;
    return 1;
}

#define WEAVE(count, size) \
    for (ptrdiff_t i = 0; i < n; i++) \
        for (int k = 0; k < count; k++) \
            memcpy(dst + (i * count + k) * size, (k == 0 ? a : k == 1 ? b : k == 2 ? c : d) + i * size, size)

LEAF void interleave_as(char *__restrict dst, const char *a, const char *b, const char *c, const char *d,
                   ptrdiff_t count, ptrdiff_t n, int size) {
    if (count == 2) WEAVE(2, size);
    else if (count == 3) WEAVE(3, size);
    else WEAVE(4, size);
}

enum { MOST_INTERLEAVED = 4 };

/* Takes an item from each of 2 to MOST_INTERLEAVED packed columns in turn, n times. `size` may vary. */
static inline void interleave_items(char *dst, char *const *columns, ptrdiff_t count, ptrdiff_t n, ptrdiff_t size) {
    const char *a = columns[0], *b = columns[1], *c = columns[2 % count], *d = columns[3 % count];
    if (size == 1) interleave_as(dst, a, b, c, d, count, n, 1);
    else if (size == 2) interleave_as(dst, a, b, c, d, count, n, 2);
    else if (size == 4) interleave_as(dst, a, b, c, d, count, n, 4);
    else interleave_as(dst, a, b, c, d, count, n, 8);
}

/* Repeats an item over n bytes, rounded up to 32. */
LEAF void repeat_item(char *dst, const char *item, ptrdiff_t n, int size) {
    uint64_t word = 0;
    memcpy(&word, item, size);
#ifdef __AVX2__
    __m256i copies = size == 1 ? _mm256_set1_epi8((char)word) : size == 2 ? _mm256_set1_epi16((short)word)
                   : size == 4 ? _mm256_set1_epi32((int)word) : _mm256_set1_epi64x((int64_t)word);
#else
    word *= ~(uint64_t)0 / low_bits(8 * size);
    uint64_t copies[4] = {word, word, word, word};
#endif
    do memcpy(dst, &copies, 32), dst += 32;
    while ((n -= 32) > 0);
}
