/* Transposing a square of items whose rows are 16 bytes long. */
#pragma once

#include "compiler.h"

#ifdef HAS_SSE2
#define INTERLEAVE(half, a, b) \
    (size == 1 ? _mm_unpack##half##_epi8(a, b) : size == 2 ? _mm_unpack##half##_epi16(a, b) \
     : size == 4 ? _mm_unpack##half##_epi32(a, b) : _mm_unpack##half##_epi64(a, b))
#endif

/* `size` is a constant: 1, 2, 4 or 8. The steps are the bytes from one row to the next. */
LEAF void transpose_square(char *dst, ptrdiff_t dst_step, const char *src, ptrdiff_t src_step,
                           int size) {
    const int side = 16 / size;
#ifdef HAS_SSE2
    __m128i rows[16], mixed[16];
    for (int i = 0; i < side; i++) rows[i] = _mm_loadu_si128((const __m128i *)(src + i * src_step));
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
            memcpy(dst + i * dst_step + j * size, src + j * src_step + i * size, size);
#endif
}
