// The source and the destination of a copy. One of them may be several separate arrays, the pieces
// of a stack. SRC and DST give the item that comes `k` after a place_t.
//
// SPLIT, JOIN  the destination, or the source, is in pieces
// PIECES       how many the kernel takes: 4, 16 or 64

#if SPLIT || JOIN

// They are numbered in hexadecimal.
#define SIXTEEN(F, top)                                                             \
    F(top##0) F(top##1) F(top##2) F(top##3) F(top##4) F(top##5) F(top##6) F(top##7) \
    F(top##8) F(top##9) F(top##a) F(top##b) F(top##c) F(top##d) F(top##e) F(top##f)
#if PIECES == 4
#define EACH_PIECE(F) F(0) F(1) F(2) F(3)
#elif PIECES == 16
#define EACH_PIECE(F) SIXTEEN(F, 0x0)
#else
#define EACH_PIECE(F) SIXTEEN(F, 0x0) SIXTEEN(F, 0x1) SIXTEEN(F, 0x2) SIXTEEN(F, 0x3)
#endif
typedef global item_t *piece_t;
#define PIECE_PARAMETER(n) , ARRAY(item_t, piece_##n)
#define LIST_PIECE(n) \
    pieces[n] = piece_##n##_buffer ? (global item_t *)(piece_##n##_buffer + piece_##n##_offset) : 0;

#define SIDE_PARAMETERS ARRAY(item_t, stack) EACH_PIECE(PIECE_PARAMETER)
#define OPEN_SIDES                             \
    OPEN(item_t, stack);                       \
    SHARED piece_t pieces[PIECES];             \
    if (LANE == 0) { EACH_PIECE(LIST_PIECE) }  \
    SYNC()

#else

#define SIDE_PARAMETERS ARRAY(const item_t, src), ARRAY(item_t, dst)
#define OPEN_SIDES OPEN(const item_t, src); OPEN(item_t, dst)

#endif

#if SPLIT
#define SRC(at, k) stack[(at).src + (k)]
#define DST(at, k) pieces[(at).piece][(at).dst + (k)]
#elif JOIN
// A missing piece is zeros.
#define SRC(at, k) (pieces[(at).piece] ? pieces[(at).piece][(at).src + (k)] : (item_t)0)
#define DST(at, k) stack[(at).dst + (k)]
#else
#define SRC(at, k) src[(at).src + (k)]
#define DST(at, k) dst[(at).dst + (k)]
#endif
