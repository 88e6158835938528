/* glibc_files.h: knows glibc's files by their paths. Before 2.34 their names have its version. */
#pragma once
#include "base/text.h"

static inline bool glibc_file_is_libc(const char *path) {
    return text_starts(text_basename(path), "libc.so.6") ||
           text_starts(text_basename(path), "libc-2.");
}

static inline bool glibc_file_is_loader(const char *path) {
    return text_starts(text_basename(path), "ld-linux") ||
           text_starts(text_basename(path), "ld-2.");
}

/* The two that have since become part of libc. */
static inline bool glibc_file_is_libpthread(const char *path) {
    return text_starts(text_basename(path), "libpthread-2.") ||
           text_starts(text_basename(path), "libpthread.so");
}

static inline bool glibc_file_is_libdl(const char *path) {
    return text_starts(text_basename(path), "libdl-2.") ||
           text_starts(text_basename(path), "libdl.so");
}
