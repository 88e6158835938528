/* remote_call.h for the processors that lack it. No thread is ever taken, so only the first
 * function is called. */
#include "client/attach/remote_call.h"

struct remote_thread *remote_thread_take(struct target *target, size_t scratch, struct error *err) {
    (void)target, (void)scratch;
    error_format(err, "that works only on x86-64; start it under `mtracer run`");
    return NULL;
}

void remote_thread_release(struct remote_thread *thread) {
    (void)thread;
}

int remote_thread_id(const struct remote_thread *thread) {
    (void)thread;
    return 0;
}

uint64_t remote_thread_scratch(const struct remote_thread *thread) {
    (void)thread;
    return 0;
}

bool remote_thread_write(const struct remote_thread *thread, const void *data, size_t size) {
    (void)thread, (void)data, (void)size;
    return false;
}

bool remote_thread_read(const struct remote_thread *thread, void *data, size_t size) {
    (void)thread, (void)data, (void)size;
    return false;
}

bool remote_thread_call(struct remote_thread *thread, uint64_t function, uint64_t first,
                        uint64_t second, struct error *err) {
    (void)thread, (void)function, (void)first, (void)second, (void)err;
    return false;
}

bool remote_thread_peek(const struct remote_thread *thread, uint64_t address, void *data,
                        size_t size) {
    (void)thread, (void)address, (void)data, (void)size;
    return false;
}

void remote_thread_watch(struct remote_thread *thread, struct remote_watcher watcher) {
    (void)thread, (void)watcher;
}
