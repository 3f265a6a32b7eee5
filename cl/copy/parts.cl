// Joins packed parts of any widths into neighbouring columns of a matrix, or splits them off it.
// A lane takes items in the order of the matrix, and searches for the part of each.
//
// BATCH  items that a lane reads before it writes any
#include "copy/copy_operands.cl"

// The first column of each part, and the end of the last.
typedef struct { long start[PIECES + 1]; } cuts_t;

KERNEL move_parts(SIDE_PARAMETERS, cuts_t cuts, divisor_t width, long pitch, long size) {
    SHARED index_t starts[PIECES + 1];
    if (LANE == 0) {
        UNROLLED for (int k = 0; k <= PIECES; k++) starts[k] = cuts.start[k];
    }
    OPEN_SIDES;
    const index_t first = GROUP_ID * BATCH * GROUP + LANE;
    item_t batch[BATCH];
    place_t places[BATCH];
    UNROLLED for (int b = 0; b < BATCH; b++) {
        index_t column, part = 0;
        const index_t row = divide(min(first + b * GROUP, (index_t)size - 1), width, &column);
        UNROLLED for (int step = PIECES / 2; step; step /= 2)
            part += starts[part + step] <= column ? step : 0;
        const index_t in_part = row * (starts[part + 1] - starts[part]) + column - starts[part];
        const index_t in_whole = row * (index_t)pitch + column;
        places[b] = NEW(place_t){JOIN ? in_part : in_whole, JOIN ? in_whole : in_part, 0, part};
        batch[b] = SRC(places[b], 0);
    }
    UNROLLED for (int b = 0; b < BATCH; b++)
        if (first + b * GROUP < (index_t)size) DST(places[b], 0) = batch[b];
}
