// The part of libcuda that gradops calls, on the host. Work is done at once, unless it is captured.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

struct Function { void (*run)(void **); int count, sizes[144]; };
enum { OK, NOT_INITIALIZED = 3, INVALID_CONTEXT = 201, NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900 };

static std::recursive_mutex running;
static std::map<long, std::vector<std::function<void()>>> graphs;  // by their stream
static long captured_stream, first_process;
static thread_local std::vector<long> contexts;
static thread_local int capture_mode;

static ucontext_t scheduler, lanes[256];
static char stacks[256][1 << 17];
static bool has_ended[256];
static std::function<void()> lane_work;

extern "C" {

struct { unsigned x; } threadIdx, blockIdx, gridDim;

void __syncthreads() { swapcontext(lanes + threadIdx.x, &scheduler); }

static void run_block(unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        if (!lanes[i].uc_link) getcontext(lanes + i);
        lanes[i].uc_stack = {stacks[i], 0, sizeof stacks[i]}, lanes[i].uc_link = &scheduler;
        makecontext(lanes + i, [] { lane_work(), has_ended[threadIdx.x] = true; }, 0);
        has_ended[i] = false;
    }
    for (unsigned left = count; left;)
        for (threadIdx.x = 0; threadIdx.x < count; threadIdx.x++)
            if (!has_ended[threadIdx.x])
                swapcontext(&scheduler, lanes + threadIdx.x), left -= has_ended[threadIdx.x];
}

static int submit(long stream, std::function<void()> work) {
    std::lock_guard lock(running);
    if (contexts.empty()) return INVALID_CONTEXT;
    if (stream && stream == captured_stream) graphs[stream].push_back(work);
    else work();
    return OK;
}

static int wait_for(long stream) {
    return stream && stream == captured_stream ? CAPTURE_UNSUPPORTED : OK;
}

// For what any capture forbids, unless the thread's mode is relaxed.
static int beside_capture() {
    return contexts.empty() ? INVALID_CONTEXT : wait_for(capture_mode == 2 ? 0 : captured_stream);
}

void capture(long stream) { captured_stream = stream; }
void replay(long stream) { std::lock_guard lock(running); for (auto &work : graphs[stream]) work(); }

int cuLaunchKernel(Function *function, unsigned groups, int, int, unsigned count, int, int, int,
                   long stream, void **arguments, void **) {
    std::vector<std::vector<char>> kept;
    for (int i = 0; i < function->count; i++)
        kept.emplace_back((char *)arguments[i], (char *)arguments[i] + function->sizes[i]);
    return submit(stream, [=]() mutable {
        std::vector<void *> places;
        for (auto &each : kept) places.push_back(each.data());
        lane_work = [&] { function->run(places.data()); };
        for (gridDim.x = groups, blockIdx.x = 0; blockIdx.x < groups; blockIdx.x++) run_block(count);
    });
}

int cuMemcpyAsync(void *dst, void *src, size_t size, long stream) {
    return submit(stream, [=] { memcpy(dst, src, size); });
}

// An image is its size, and a shared library.
int cuModuleLoadData(void **module, const long *image) {
    char path[] = "/tmp/simulated-XXXXXX";
    const int file = mkstemp(path);
    *module = write(file, image + 1, *image) == *image ? dlopen(path, RTLD_NOW) : nullptr;
    close(file), unlink(path);
    return *module ? beside_capture() : NOT_FOUND;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    return (*function = dlsym(module, ("entry_" + std::string(name)).c_str())) ? OK : NOT_FOUND;
}

int cuInit(int) {
    if (!first_process) first_process = getpid();
    return first_process == getpid() ? OK : NOT_INITIALIZED;
}

int cuDeviceGetAttribute(int *value, int which, int) { return *value = which == 16 ? 4 : 0, OK; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, OK; }
int cuDeviceGetName(char *name, int, int) { return strcpy(name, "a simulated GPU"), OK; }
int cuDeviceTotalMem(size_t *size, int) { return *size = 1L << 36, OK; }
int cuDriverGetVersion(int *version) { return *version = 13000, OK; }
int cuDevicePrimaryCtxRetain(long *context, int device) { return *context = device + 1, OK; }
int cuCtxGetCurrent(long *context) { return *context = contexts.empty() ? 0 : contexts.back(), OK; }
int cuCtxPushCurrent(long context) { return contexts.push_back(context), OK; }
int cuCtxPopCurrent(long *context) { return *context = contexts.back(), contexts.pop_back(), OK; }
int cuCtxSynchronize() { return wait_for(captured_stream); }
int cuStreamSynchronize(long stream) { return wait_for(stream); }
int cuStreamIsCapturing(long stream, int *state) { return *state = stream == captured_stream, OK; }
int cuThreadExchangeStreamCaptureMode(int *mode) { return std::swap(*mode, capture_mode), OK; }
int cuMemHostAlloc(void **at, size_t size, int) { return *at = malloc(size), beside_capture(); }
int cuEventCreate(long *event, int) { return *event = 1, beside_capture(); }
int cuEventRecord(long, long stream) { return wait_for(stream); }
int cuEventSynchronize(long) { return OK; }
int cuGetErrorName(int status, const char **name) { return *name = "SIMULATED_ERROR", OK; }
int cuGetErrorString(int status, const char **text) {
    return *text = strdup(std::to_string(status).c_str()), OK;
}

int cuGetProcAddress_v2(const char *name, void **function, int, long, int *found) {
    const bool is_this = !strcmp(name, "cuGetProcAddress");
    *function = is_this ? (void *)cuGetProcAddress_v2 : dlsym(RTLD_DEFAULT, name);
    if (found) *found = !*function;
    return OK;
}
}
