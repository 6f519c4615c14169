"""Settings of the C library's allocator, for processes that handle picture after picture."""

REUSE_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
}
"""Environment variables with which glibc keeps the memory of one picture for the next.

Getting it afresh from the kernel takes twice as long as parsing a radiograph. A block of over
32 MiB still goes back at once, and so does free memory beyond 128 MiB at the end of the heap.
"""
