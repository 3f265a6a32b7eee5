/* Moving and filling bytes, at any alignment. */
#pragma once

#include "compiler.h"

enum {
    LINE = 64,
    /* How far ahead to prefetch a sequential walk: enough to cover the latency of memory. */
    AHEAD = 2048,
};

#ifdef __AVX2__
/* A mask of the first n of eight 4-byte units; n may lie outside [0, 8]. */
LEAF __m256i first_dwords(ptrdiff_t n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

/* Two overlapping moves cover every length from `size` to twice that. */
#define MOVE_ENDS(size) \
    (memcpy(dst, src, size), memcpy((char *)dst + (n - size), (const char *)src + (n - size), size))

/* For n <= LINE, without the call that memcpy of a variable length would be. */
LEAF void move_short(void *dst, const void *src, size_t n) {
    if (n >= 32) MOVE_ENDS(32);
    else if (n >= 16) MOVE_ENDS(16);
    else if (n >= 8) MOVE_ENDS(8);
    else if (n >= 4) MOVE_ENDS(4);
    else if (n >= 2) MOVE_ENDS(2);
    else if (n) memcpy(dst, src, 1);
}

LEAF void move_line(void *dst, const void *src) {
#if defined(__AVX512F__)
    _mm512_storeu_si512(dst, _mm512_loadu_si512(src));
#elif defined(__AVX2__)
    for (int i = 0; i < 2; i++) _mm256_storeu_si256((__m256i *)dst + i, _mm256_loadu_si256((const __m256i *)src + i));
#else
    memcpy(dst, src, LINE);
#endif
}

/* A streaming store skips the read of the old contents, and the caches. `dst` is aligned. */
LEAF void stream_16(void *dst, const void *src) {
#ifdef HAS_SSE2
    _mm_stream_si128((__m128i *)dst, _mm_loadu_si128((const __m128i *)src));
#else
    memcpy(dst, src, 16);
#endif
}

LEAF void stream_line(void *dst, const void *src) {
#ifdef __AVX2__
    for (int i = 0; i < 2; i++) _mm256_stream_si256((__m256i *)dst + i, _mm256_loadu_si256((const __m256i *)src + i));
#else
    for (int i = 0; i < LINE; i += 16) stream_16((char *)dst + i, (const char *)src + i);
#endif
}

/* Streaming stores are not ordered with others: a task that made any must end with this. */
LEAF void finish_streaming(void) {
#ifdef HAS_SSE2
    _mm_sfence();
#endif
}

LEAF void put_line(char *dst, const char *src, ptrdiff_t dst_ahead, int stream) {
    if (stream) {
        stream_line(dst, src);
    } else {
        prefetch(dst, dst_ahead);
        move_line(dst, src);
    }
}

LEAF ptrdiff_t bytes_to_line(const void *p) { return (ptrdiff_t)(-(uintptr_t)p % LINE); }

/* Partial lines cannot be streamed, so they are read before they are written. */
LEAF void prefetch_ragged_ends(const char *dst, ptrdiff_t n) {
    if (bytes_to_line(dst)) prefetch(dst, 0);
    if (bytes_to_line(dst + n)) prefetch(dst, n);
}

LEAF int is_worth_streaming(const char *dst, ptrdiff_t n) {
    return n >= 8 * LINE || ((uintptr_t)dst | (uintptr_t)n) % LINE == 0;
}

/* The C library knows how to skip reading the old contents. But its string move is ten times slower
 * on AMD's processors if dst lies less than 32 bytes after src within a page. */
LEAF int suits_memcpy(const char *dst, const char *src, ptrdiff_t n, int is_cached) {
    return n >= (is_cached ? 8 * LINE : 4 * AHEAD) && ((uintptr_t)dst - (uintptr_t)src - 1) % 4096 >= 31;
}

/* memcpy that prefetches what lies `src_ahead` and `dst_ahead` bytes beyond each line. Both are 0
 * for what is in cache already. */
LEAF void move_bytes(char *dst, const char *src, ptrdiff_t n, ptrdiff_t src_ahead,
                     ptrdiff_t dst_ahead, int stream) {
    stream = stream && is_worth_streaming(dst, n);
    if (!stream && suits_memcpy(dst, src, n, !(src_ahead | dst_ahead))) {
        memcpy(dst, src, n);
        return;
    }
    prefetch(src, src_ahead);
    if (!stream) prefetch(dst, dst_ahead);
    if (n <= LINE - stream) {
        move_short(dst, src, n);
        return;
    }
    ptrdiff_t i = bytes_to_line(dst);
    if (stream) move_short(dst, src, i);
    else move_line(dst, src);
    for (; i + LINE <= n; i += LINE) {
        prefetch(src + i, src_ahead + LINE - 1);
        put_line(dst + i, src + i, dst_ahead, stream);
    }
    prefetch(src + n - 1, src_ahead);
    if (stream) {
        move_short(dst + i, src + i, n - i);
    } else {
        prefetch(dst + n - 1, dst_ahead);
        move_line(dst + n - LINE, src + n - LINE);
    }
}

/* Repeat an item of 1, 2, 4, 8 or 16 bytes over n bytes, a multiple of its size. */
LEAF void fill_bytes(char *dst, const void *item, ptrdiff_t size, ptrdiff_t n, ptrdiff_t ahead,
                     int stream) {
    uint64_t words[2] = {0, 0};
    switch (size) {
    case 1: memcpy(words, item, 1); words[1] = words[0] *= 0x0101010101010101u; break;
    case 2: memcpy(words, item, 2); words[1] = words[0] *= 0x0001000100010001u; break;
    case 4: memcpy(words, item, 4); words[1] = words[0] *= 0x0000000100000001u; break;
    case 8: memcpy(words, item, 8); words[1] = words[0]; break;
    default: memcpy(words, item, 16);
    }
#if defined(__AVX512F__)
    __m512i line = _mm512_broadcast_i32x4(_mm_set_epi64x((int64_t)words[1], (int64_t)words[0]));
#elif defined(__AVX2__)
    __m256i half = _mm256_broadcastsi128_si256(_mm_set_epi64x((int64_t)words[1], (int64_t)words[0]));
    __m256i line[2] = {half, half};
#else
    uint64_t line[8] = {words[0], words[1], words[0], words[1], words[0], words[1], words[0], words[1]};
#endif
    if (n <= LINE) {
        prefetch(dst, ahead);
#ifdef __AVX512F__
        _mm512_mask_storeu_epi8(dst, low_bits(n), line);
#else
        for (; n >= 16; n -= 16, dst += 16) memcpy(dst, words, 16);
        move_short(dst, words, n & 15);
#endif
        return;
    }
    ptrdiff_t i = bytes_to_line(dst);
    if (i & (size - 1)) i = 0, stream = 0; /* lines would start inside items */
    stream = stream && is_worth_streaming(dst, n);
    if (i) prefetch(dst, ahead), move_line(dst, &line);
    if (!ahead && !stream)
        for (; i + LINE <= n; i += LINE) move_line(dst + i, &line);
    for (; i + LINE <= n; i += LINE) put_line(dst + i, (const char *)&line, ahead, stream);
    if (i < n) move_line(dst + n - LINE, &line);
}

LEAF void zero_bytes(char *dst, ptrdiff_t n, int stream) { fill_bytes(dst, "", 1, n, AHEAD, stream); }
