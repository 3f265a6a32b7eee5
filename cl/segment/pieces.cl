// The order of pieces. A group's sorted entries are cut into pieces from its start. Each is reduced
// in order, and then so are their results.
//
// A lane takes the first piece of a group, or in another launch a later one. The later piece that
// starts at entry e has the slot e / PIECE to itself.
#include "index/segments.cl"

#define PIECE 128

// Its own entries, and those of its group.
typedef struct { index_t group, start, stop, begin, end; } piece_t;

// That of a slot that is not in use has no entries.
INLINE piece_t find_piece(global const long *bounds, index_t groups, index_t slot, bool is_later) {
    const index_t group = is_later ? segment_holding(bounds, groups, (long)slot * PIECE) : slot;
    const index_t begin = bounds[group], end = bounds[group + 1];
    const index_t start = is_later ? slot * PIECE + (begin & (PIECE - 1)) : begin;
    const index_t stop = is_later && start == begin ? start : min(start + PIECE, end);
    return NEW(piece_t){group, start, stop, begin, end};
}

INLINE index_t first_later_slot(piece_t piece) { return piece.begin / PIECE + 1; }

INLINE index_t later_pieces(piece_t piece) {
    return piece.end > piece.begin ? (piece.end - piece.begin - 1) / PIECE : 0;
}
