// Reading integers of any dtype. Those past the range of long are out of every other range too.

INLINE long load_index(global const uchar *index, long i, int size, bool is_signed) {
    if (size == 8) {
        const long value = ((global const long *)index)[i];
        return is_signed || value >= 0 ? value : LONG_MAX;
    }
    const uint bits = size == 4   ? ((global const uint *)index)[i]
                      : size == 2 ? ((global const ushort *)index)[i]
                                  : index[i];
    const int spare = 32 - 8 * size;
    return is_signed ? (long)((int)(bits << spare) >> spare) : (long)bits;
}

INLINE bool is_within(long value, long lowest, long length) {
    return (ulong)value - lowest < (ulong)length - lowest;
}

// A bad value becomes 0, so that kernels can run before the host has seen the status.
INLINE long position_of(long value, long lowest, long length) {
    return !is_within(value, lowest, length) ? 0 : value < 0 ? value + length : value;
}
