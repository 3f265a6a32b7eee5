// A pack of the terms of a sum.
#include "include/reduce_op.cl"

#if READS_WIDE
typedef struct { wide_t bits; } terms_t;
#define TERM(terms, k) (terms).bits
INLINE terms_t no_terms(void) { return NEW(terms_t){ZERO}; }
#else
typedef PACK_OF(source_t, pack_t) terms_t;
#define TERM ITEM
INLINE terms_t no_terms(void) { return NEW(terms_t){(pack_t)0}; }
#endif
