/* remote_call.h: makes one thread of a running process call functions, then puts it back as it was.
 * call_context.h has what it needs from a processor.
 *
 * The calls return into a signal frame that holds the thread's whole state. So if we are killed, or
 * give up waiting, the thread finishes its call and restores itself. */
#pragma once
#include "client/attach/call_context.h"
#include "client/attach/target.h"

struct remote_thread;

/* Waits for some thread to be at a safe point, stops it, and sets aside `scratch` bytes of its
 * stack. It may open `target` again. NULL on failure. */
struct remote_thread *remote_thread_take(struct target *target, size_t scratch, struct error *err);
void remote_thread_release(struct remote_thread *thread);

int remote_thread_id(const struct remote_thread *thread);
/* The address of the scratch bytes, where remote_thread_write and remote_thread_read work. */
uint64_t remote_thread_scratch(const struct remote_thread *thread);
bool remote_thread_write(const struct remote_thread *thread, const void *data, size_t size);
bool remote_thread_read(const struct remote_thread *thread, void *data, size_t size);

bool remote_thread_peek(const struct remote_thread *thread, uint64_t address, void *data,
                        size_t size);

/* `before` may change the call; the thread gets its own arguments back. */
struct remote_watcher {
    void (*before)(void *context, struct remote_thread *thread, struct remote_syscall *call);
    void (*after)(void *context, const struct remote_syscall *call);
    void *context;
};
/* The watcher sees the system calls that the thread makes in the calls to come. A zeroed one ends
 * the watching. */
void remote_thread_watch(struct remote_thread *thread, struct remote_watcher watcher);

bool remote_thread_call(struct remote_thread *thread, uint64_t function, uint64_t first,
                        uint64_t second, struct error *err);
