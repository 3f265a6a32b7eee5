/* Memory straight from the operating system, so that freeing it really gives it back. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

/* AddressSanitizer must be told which bytes of such memory belong to an array. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define RED_ZONE 256 /* forbidden bytes after an array */
#define forbid_bytes ASAN_POISON_MEMORY_REGION
#define allow_bytes ASAN_UNPOISON_MEMORY_REGION
#else
#define RED_ZONE 0
#define forbid_bytes(start, size) ((void)0)
#define allow_bytes(start, size) ((void)0)
#endif

/* For the whole pages of 2 MiB within. */
static void prefer_huge_pages(void *start, size_t size) {
#ifdef MADV_HUGEPAGE
    const size_t skipped = -(size_t)start % (2 << 20);
    if (size >= skipped + (2 << 20)) madvise((char *)start + skipped, size - skipped, MADV_HUGEPAGE);
#endif
}

static void *map_pages(size_t size, int huge) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    if (huge) madvise(pages, size, MADV_HUGEPAGE);
#endif
    return pages;
}

static void unmap_pages(void *pages, size_t size) {
    allow_bytes(pages, size);
    munmap(pages, size);
}
