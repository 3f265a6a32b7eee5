// Reading a mask that is broadcast to `size` positions, without ever building it at that size.
//
// Positions are taken in chunks of 32, one bit each, and counted in tiles. `ends` holds the number
// of true positions up to the end of each tile, so any tile knows its place in the selection.
//
// DENSE   the mask has one byte for each position, and starts at a multiple of 16 bytes
// PACKED  it has a uint for each chunk instead, as count.cl left them

#define CHUNK 32
#define TILE 8192
#define CHUNKS (TILE / CHUNK)
#define OWN_CHUNKS (CHUNKS / GROUP)
#if OWN_CHUNKS <= 4
#define OWN_UNROLLED UNROLLED
#else
#define OWN_UNROLLED ROLLED  // or the program of a small work-group takes minutes to build
#endif

// How far apart `ranks` are kept. Packed flags take memory, but are quick to count in between.
#define RANK_SPACING(is_packed) ((is_packed) ? 4 * CHUNK : 2 * CHUNK)

// Bit k says whether byte k is non-zero.
INLINE uint flags_of_word(uint bytes) {
    const uint high_bits = (((bytes & 0x7F7F7F7F) + 0x7F7F7F7F) | bytes) & 0x80808080;
    return high_bits * 0x00204081 >> 28;
}

INLINE uint flags_of_vector(global const uchar *bytes) {
    const uint4 words = *(global const uint4 *)bytes;
    return flags_of_word(words.x) | flags_of_word(words.y) << 4 | flags_of_word(words.z) << 8 |
           flags_of_word(words.w) << 12;
}

// The flags of the chunk that starts at `position`. Those beyond `size` are false.
INLINE uint load_flags(global const uchar *mask, const walk_t *walk, index_t size,
                       index_t position) {
    const int count = clamp(size - position, (index_t)0, (index_t)CHUNK);
    uint flags = 0;
#if PACKED
    if (count) flags = ((global const uint *)mask)[position / CHUNK];
#elif DENSE
    mask += position;
    if (count == CHUNK) return flags_of_vector(mask) | flags_of_vector(mask + 16) << 16;
    ROLLED for (int k = 0; k < count; k++) flags |= (uint)(mask[k] != 0) << k;
#else
    ROLLED for (int done = 0, taken; done < count; done += taken) {
        const place_t place = locate(walk, position + done);
        global const uchar *bytes = mask + place.src;
        taken = min((index_t)count - done, (index_t)walk->axis[0].length.value - place.column);
        if (walk->axis[0].src == 0) {
            flags |= (*bytes ? ~0u >> (CHUNK - taken) : 0) << done;
        } else if (taken >= 16 && (size_t)bytes % 16 == 0) {
            flags |= flags_of_vector(bytes) << done;
            taken = 16;
        } else {
            for (int k = 0; k < taken; k++) flags |= (uint)(bytes[k] != 0) << (done + k);
        }
    }
#endif
    return flags;
}

INLINE uint true_before(uint flags, uint bit) { return popcount(flags & ((1u << bit) - 1)); }

INLINE index_t tile_start(global const long *ends, index_t tile) {
    return tile ? ends[tile - 1] : 0;
}
