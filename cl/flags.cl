// Reading a mask that is broadcast to `size` positions, without ever building it at that size.
//
// Positions are taken in chunks of 16, one bit each, and counted in tiles. `ends` holds the number
// of true positions up to the end of each tile, so any tile knows its place in the selection.
//
// DENSE  the mask has one byte for each position, and starts at a multiple of 16 bytes

#define CHUNK 16
#define TILE 4096

// Bit k says whether byte k is non-zero.
INLINE uint flags_of_word(uint bytes) {
    const uint high_bits = (((bytes & 0x7F7F7F7F) + 0x7F7F7F7F) | bytes) & 0x80808080;
    return high_bits * 0x00204081 >> 28;
}

INLINE uint flags_of_chunk(global const uchar *bytes) {
    const uint4 words = *(global const uint4 *)bytes;
    return flags_of_word(words.x) | flags_of_word(words.y) << 4 | flags_of_word(words.z) << 8 |
           flags_of_word(words.w) << 12;
}

// The flags of the chunk that starts at `position`. Those beyond `size` are false.
INLINE uint load_flags(global const uchar *mask, const walk_t *walk, long size, long position) {
    uint flags = 0;
#if DENSE
    if (position + CHUNK <= size) return flags_of_chunk(mask + position);
    ROLLED for (int k = 0; position + k < size; k++) flags |= (mask[position + k] != 0) << k;
#else
    const int count = clamp(size - position, 0L, (long)CHUNK);
    ROLLED for (int done = 0; done < count;) {
        const place_t place = locate(walk, position + done);
        const int in_row = min((long)count - done, walk->axis[0].length.value - place.column);
        global const uchar *bytes = mask + place.src;
        if (walk->axis[0].src_stride == 0) {
            flags |= (*bytes ? (1 << in_row) - 1 : 0) << done;
        } else if (in_row == CHUNK && (size_t)bytes % CHUNK == 0) {
            flags = flags_of_chunk(bytes);
        } else {
            for (int k = 0; k < in_row; k++) flags |= (bytes[k] != 0) << (done + k);
        }
        done += in_row;
    }
#endif
    return flags;
}

INLINE uint true_before(uint flags, int bit) { return popcount(flags & ((1 << bit) - 1)); }

INLINE long tile_start(global const long *ends, long tile) { return tile ? ends[tile - 1] : 0; }
