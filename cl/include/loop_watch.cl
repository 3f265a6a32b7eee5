// Notices that llvmpipe has cut a loop short: see _opencl/loop_limit.py.
//
// Once a lane has used up its turns, every later loop ends after one. So a loop of two turns, run
// wherever the kernel returns, tells. `watch` holds that 2, which the compiler must not see, and
// then the status.

INLINE void close_watch(volatile global int *watch) {
    int turns = 0;
    ROLLED while (turns < watch[0]) turns++;
    if (turns < 2) watch[1] = 1;
}
