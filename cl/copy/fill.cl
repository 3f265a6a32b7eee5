// Memory from a kernel's own arguments, for a driver whose fills are too narrow, and whose uploads
// would leave a captured graph with a pointer into the host.

typedef struct { uchar bytes[2048]; } letter_t;

KERNEL deliver(ARRAY(uchar, dst), letter_t letter, long size) {
    OPEN(uchar, dst);
    for (int i = LANE; i < size; i += GROUP) dst[i] = letter.bytes[i];
}

// The byte at address `a` becomes byte a % 16 of the pattern. A lane has BATCH aligned vectors.
KERNEL fill(ARRAY(uchar, dst), ulong low, ulong high, long size) {
    OPEN(uchar, dst);
    const long first = (GROUP_ID * BATCH * GROUP + LANE) * 16 - (long)((size_t)dst % 16);
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const long at = first + b * GROUP * 16;
        if (at >= 0 && at + 16 <= size) {
            *(global ulong2 *)(dst + at) = make_ulong2(low, high);
            continue;
        }
        ROLLED for (long i = max(at, 0L); i < min(at + 16, size); i++)
            dst[i] = (i - at < 8 ? low : high) >> (i - at) % 8 * 8;
    }
}
