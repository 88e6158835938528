/* thread.h: starts a thread with a stack of a chosen size. */
#pragma once
#include <pthread.h>
#include <stdbool.h>

static inline bool thread_start(pthread_t *thread, size_t stack_bytes, void *(*function)(void *),
                                void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    bool ok = !pthread_create(thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return ok;
}
