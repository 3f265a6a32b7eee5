// The softmax and the log-sum-exp of groups along the middle axis of (outer, count, inner), and
// their gradients. A lane takes one piece of one track, which is one column of one row.
//
// It takes three launches: later pieces leave their tallies, first pieces merge those and write
// their results, and later pieces write theirs. `tallies` are (outer, slots, inner). A hub, which
// is a group that holds two multiples of HUB, is merged by a work-group after the first launch.
//
// KIND     of softmax_op.cl
// OPTIONS  `given`, or the same as constants
// BATCH    entries that a lane loads before it uses any...
// MERGED   ...and tallies
#include "segment/reals.cl"
#include "segment/pieces.cl"
#include "segment/softmax_op.cl"

#define HUB 4096
#define HUB_BATCH 8

enum { TALLY_LATER, FINISH_FIRST, FINISH_LATER };

typedef struct { long ordered; dtype_t x, dst; } options_t;

typedef struct __attribute__((aligned(16))) { real_t peak, total; } tally_t;

// `origin` is where its first entry lies.
typedef struct {
    global const uchar *x, *grad;
    global const position_t *order;
    index_t origin, inner;
} track_t;

typedef struct { real_t x[BATCH], grad[BATCH]; index_t places[BATCH]; } batch_t;

// Compilers put off a load whose only use is under a condition. So past the end the last entry is
// taken again, and this turns it into +0.
INLINE real_t if_present(bool is_present, real_t x) {
    return real_from_bits(real_bits(x) & -(ulong)is_present);
}

INLINE void load_batch(track_t track, options_t options, index_t first, index_t stop, batch_t *to) {
    UNROLLED for (int b = 0; b < BATCH; b++) {
        const index_t entry = min(first + b, stop - 1);
        const index_t place = options.ordered ? entry : (index_t)track.order[entry];
        to->places[b] = track.origin + place * track.inner;
    }
    UNROLLED for (int b = 0; b < BATCH; b++) {
        to->x[b] = load_real(track.x, to->places[b], options.x);
        if (KIND == SOFTMAX_GRAD) to->grad[b] = load_real(track.grad, to->places[b], options.dst);
    }
}

#define EACH_BATCH(piece) ROLLED for (index_t at = (piece).start; at < (piece).stop; at += BATCH)

INLINE tally_t tally_piece(track_t track, options_t options, piece_t piece) {
    real_t peak = REAL(-INFINITY), ties = REAL(0), terms = REAL(0);
    batch_t batch;
    if (KIND != SOFTMAX_GRAD) EACH_BATCH(piece) {
        load_batch(track, options, at, piece.stop, &batch);
        UNROLLED for (int b = 0; b < BATCH; b++) peak = higher(peak, batch.x[b]);
    }
    EACH_BATCH(piece) {
        load_batch(track, options, at, piece.stop, &batch);
        THRIFTY for (int b = 0; b < BATCH; b++) {
            const real_t own = KIND == SOFTMAX_GRAD ? weighed_by(batch.x[b], batch.grad[b])
                                                    : ratio_of(batch.x[b], peak);
            const real_t term = if_present(at + b < piece.stop, own);
            ties = plus(ties, tie_of(term));
            terms = plus(terms, KIND == LOGSUMEXP ? term_of(term) : term);
        }
    }
    return NEW(tally_t){peak, total_of(KIND, ties, terms)};
}

// With those of `count` later pieces, `inner` apart.
INLINE tally_t merge_tallies(tally_t first, global const tally_t *later, index_t count,
                             index_t inner) {
    real_t peak = first.peak, ties = REAL(0), terms = REAL(0);
    if (KIND != SOFTMAX_GRAD) ROLLED for (index_t done = 0; done < count; done += 2 * MERGED) {
        real_t peaks[2 * MERGED];
        UNROLLED for (int b = 0; b < 2 * MERGED; b++)
            peaks[b] = later[min(done + b, count - 1) * inner].peak;
        UNROLLED for (int b = 0; b < 2 * MERGED; b++) peak = higher(peak, peaks[b]);
    }
    ROLLED for (index_t done = -1; done < count; done += MERGED) {
        tally_t batch[MERGED];
        UNROLLED for (int b = 0; b < MERGED; b++)
            batch[b] = later[clamp(done + b, (index_t)0, count - 1) * inner];
        if (done < 0) batch[0] = first;
        THRIFTY for (int b = 0; b < MERGED; b++) {
            const real_t ratio = ratio_of(batch[b].peak, peak);
            const real_t term = term_of_piece(KIND, ratio, batch[b].total);
            ties = plus(ties, if_present(done + b < count, tie_of(ratio)));
            terms = plus(terms, if_present(done + b < count, term));
        }
    }
    return NEW(tally_t){peak, total_of(KIND, ties, terms)};
}

INLINE bool is_hub(piece_t piece) {
    return piece.end - piece.begin - (-piece.begin & (HUB - 1)) > HUB;
}

// A work-group takes one multiple of HUB, and `width` tracks. It has work if that is a hub's first.
// All its lanes find terms, and one for each track adds them up.
KERNEL merge_hubs(ARRAY(const uchar, x), ARRAY(const uchar, grad), ARRAY(uchar, dst),
                  ARRAY(const long, bounds), ARRAY(const position_t, order),
                  ARRAY(tally_t, tallies), long outer, long count, long groups, divisor_t inner,
                  divisor_t tiles, options_t given, int width) {
    OPEN(const uchar, x);
    OPEN(const uchar, grad);
    OPEN(const long, bounds);
    OPEN(const position_t, order);
    OPEN(tally_t, tallies);
    SHARED real_t stage[HUB_BATCH * GROUP], of_lanes[GROUP];
    const options_t options = OPTIONS;
    index_t tile, column;
    const index_t sample = divide(GROUP_ID, tiles, &tile) * HUB;
    const index_t group = segment_holding(bounds, groups, sample);
    const piece_t piece = find_piece(bounds, groups, group, false);
    if (!is_hub(piece) || piece.begin <= sample - HUB) return;
    const int level = LANE / width, depth = GROUP / width, own = LANE % width;
    const int round = HUB_BATCH * depth;
    const index_t pitch = inner.value, tracks = outer * pitch, later = later_pieces(piece);
    const index_t row = divide(min(tile * width + own, tracks - 1), inner, &column);
    const track_t track = {x, grad, order, row * (index_t)count * pitch + column, pitch};
    tallies += (row * (index_t)ceil_div(count, PIECE) + first_later_slot(piece)) * pitch + column;

    tally_t first = {REAL(-INFINITY), REAL(0)};
    if (level == 0) first = tally_piece(track, options, piece);
    real_t peak = first.peak;
    ROLLED for (index_t done = level; KIND != SOFTMAX_GRAD && done < later; done += round) {
        real_t peaks[HUB_BATCH];
        UNROLLED for (int b = 0; b < HUB_BATCH; b++)
            peaks[b] = tallies[min(done + b * depth, later - 1) * pitch].peak;
        UNROLLED for (int b = 0; b < HUB_BATCH; b++) peak = higher(peak, peaks[b]);
    }
    of_lanes[LANE] = peak;
    SYNC();
    ROLLED for (int i = own; i < GROUP; i += width) peak = higher(peak, of_lanes[i]);

    real_t ties = REAL(0), terms = REAL(0);
    ROLLED for (index_t done = -1; done < later; done += round) {
        tally_t batch[HUB_BATCH];
        UNROLLED for (int b = 0; b < HUB_BATCH; b++)
            batch[b] = tallies[clamp(done + b * depth + level, (index_t)0, later - 1) * pitch];
        if (done + level < 0) batch[0] = first;
        SYNC();
        THRIFTY for (int b = 0; b < HUB_BATCH; b++) {
            const bool is_present = done + b * depth + level < later;
            const real_t ratio = ratio_of(batch[b].peak, peak);
            ties = plus(ties, if_present(is_present, tie_of(ratio)));
            stage[b * GROUP + LANE] =
                if_present(is_present, term_of_piece(KIND, ratio, batch[b].total));
        }
        SYNC();
        const int ready = level ? 0 : min((index_t)round, later - done);
        ROLLED for (int i = 0; i < ready; i += HUB_BATCH)
            THRIFTY for (int b = 0; b < HUB_BATCH; b++)
                terms = plus(terms, stage[(i + b) * width + LANE]);
    }
    of_lanes[LANE] = ties;
    SYNC_GLOBAL();  // the result takes the place of a tally that other lanes have read
    if (level || tile * width + own >= tracks) return;
    ROLLED for (int i = own + width; i < GROUP; i += width) ties = plus(ties, of_lanes[i]);
    *tallies = NEW(tally_t){peak, total_of(KIND, ties, terms)};
}

KERNEL softmax(ARRAY(const uchar, x), ARRAY(const uchar, grad), ARRAY(uchar, dst),
               ARRAY(const long, bounds), ARRAY(const position_t, order), ARRAY(tally_t, tallies),
               long outer, long count, long groups, divisor_t inner, divisor_t slots,
               options_t given, int phase) {
    OPEN(const uchar, x);
    OPEN(const uchar, grad);
    OPEN(uchar, dst);
    OPEN(const long, bounds);
    OPEN(const position_t, order);
    OPEN(tally_t, tallies);
    const options_t options = OPTIONS;
    index_t column, slot;
    const index_t row = divide(divide(GROUP_ID * GROUP + LANE, inner, &column), slots, &slot);
    if (row >= (index_t)outer) return;
    const piece_t piece = find_piece(bounds, groups, slot, phase != FINISH_FIRST);
    if ((phase != FINISH_FIRST || KIND != LOGSUMEXP) && piece.start >= piece.stop) return;
    const index_t width = inner.value, later = later_pieces(piece);
    const track_t track = {x, grad, order, row * (index_t)count * width + column, width};
    tallies += row * (index_t)ceil_div(count, PIECE) * width + column;
    global tally_t *merged = tallies + first_later_slot(piece) * width;

    const bool is_merged = phase == FINISH_LATER || (phase == FINISH_FIRST && is_hub(piece));
    tally_t tally = is_merged ? *merged : tally_piece(track, options, piece);
    if (phase == TALLY_LATER) {
        tallies[slot * width] = tally;
        return;
    }
    if (!is_merged && later) *merged = tally = merge_tallies(tally, merged, later, width);
    const index_t target = (row * (index_t)groups + piece.group) * width + column;
    if (KIND == LOGSUMEXP) {
        store_real(dst, target, options.dst, log_sum_of(tally.peak, tally.total));
        return;
    }
    const real_t whole = KIND == LOGSUMEXP_GRAD ? load_real(grad, target, options.dst) : REAL(1);
    const real_t scale = over(whole, tally.total);
    EACH_BATCH(piece) {
        batch_t batch;
        load_batch(track, options, at, piece.stop, &batch);
        THRIFTY for (int b = 0; b < BATCH; b++) {
            const real_t result = KIND == SOFTMAX_GRAD
                                      ? weighed_by(batch.x[b], minus(batch.grad[b], tally.total))
                                      : share_at(ratio_of(batch.x[b], tally.peak), scale);
            store_real(dst, batch.places[b], options.dst, result);
        }
    }
}
