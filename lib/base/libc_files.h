/* libc_files.h: knows the files of each libc by their paths. Before 2.34, glibc's have its version
 * in their names. */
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

/* It is the loader too. Debian's goes by another name, to which the usual one is a link. */
static inline bool musl_file_is_libc(const char *path) {
    return text_starts(text_basename(path), "ld-musl-") ||
           text_starts(text_basename(path), "libc.musl-") ||
           text_same(text_basename(path), "libc.so");
}
