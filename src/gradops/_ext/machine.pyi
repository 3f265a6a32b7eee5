HAS_AVX2: bool
HAS_AVX512: bool
HAS_OPENMP: bool
STREAMS_WELL: bool

def thread_limit() -> int: ...
