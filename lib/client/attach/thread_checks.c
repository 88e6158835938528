#include "client/attach/thread_checks.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/proc.h"
#include "remote/registers.h"

#include <fcntl.h>
#include <linux/rseq.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

static bool peek(int mem_fd, uint64_t address, void *data, size_t size) {
    return pread(mem_fd, data, size, (off_t)address) == (ssize_t)size;
}

static uint64_t stack_limit_bytes(int tid) {
    static const char label[] = "Max stack size";
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/limits", tid);
    struct buffer text = {0};
    file_read(AT_FDCWD, path, &text);
    const char *line = strstr(buffer_text(&text), label);
    uint64_t bytes = 0; /* "unlimited" also reads as 0 */
    if (line)
        bytes = strtoull(line + strlen(label), NULL, 10);
    VEC_FREE(text);
    return bytes ? bytes : UINT64_MAX;
}

/* libc's descriptor of a thread lies at the top of its stack, and has that stack's start and size
 * side by side. 0 if `sp` is in no such stack. */
static uint64_t start_of_thread_stack(int mem_fd, uint64_t descriptor, uint64_t sp) {
    enum { DESCRIPTOR_WORDS = 280, ABOVE_DESCRIPTOR = 256 << 10 };
    uint64_t words[DESCRIPTOR_WORDS] = {0}; /* its mapping may end sooner */
    if (sp >= descriptor || pread(mem_fd, words, sizeof words, (off_t)descriptor) <= 0)
        return 0;
    for (size_t at = 0; at + 1 < DESCRIPTOR_WORDS; at++) {
        uint64_t start = words[at], size = words[at + 1];
        if (start && start < sp && size && size < descriptor &&
            start + size - descriptor - 1 < ABOVE_DESCRIPTOR)
            return start;
    }
    return 0;
}

bool thread_has_stack_room(int tid, int mem_fd, uint64_t thread_pointer, uint64_t sp,
                           size_t bytes) {
    struct maps maps = maps_open(proc_open(tid, "maps", O_RDONLY));
    struct mapping mapping = {0};
    while (maps_next(&maps, &mapping) && mapping.end <= sp)
        continue;
    bool is_mapped = mapping.start <= sp && sp < mapping.end;
    bool grows = is_mapped && !strcmp(mapping.path, "[stack]");
    close(maps.fd);
    maps_close(&maps);
    if (grows)
        return mapping.end - sp + bytes <= stack_limit_bytes(tid);
    if (!is_mapped)
        return false;
    uint64_t start =
        start_of_thread_stack(mem_fd, thread_pointer + (uint64_t)processor.descriptor_offset, sp);
    return start && sp - start >= bytes && sp - mapping.start >= bytes;
}

uint64_t thread_resume_address(int tid, int mem_fd, uint64_t pc) {
    enum { GET_RSEQ_CONFIGURATION = 0x420f }; /* from Linux 5.13 on */
    struct {
        uint64_t area;
        uint32_t area_bytes, signature, flags, padding;
    } registered = {0};
    long result =
        ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tid, sizeof registered, &registered);
    if (result < 0 || !registered.area)
        return pc;
    uint64_t address;
    struct rseq_cs sequence = {0};
    if (!peek(mem_fd, registered.area + offsetof(struct rseq, rseq_cs), &address, sizeof address) ||
        (address && !peek(mem_fd, address, &sequence, sizeof sequence)))
        return 0;
    if (pc - sequence.start_ip >= sequence.post_commit_offset)
        return pc;
    uint32_t signature;
    if (!peek(mem_fd, sequence.abort_ip - sizeof signature, &signature, sizeof signature) ||
        signature != registered.signature)
        return 0;
    return sequence.abort_ip;
}
