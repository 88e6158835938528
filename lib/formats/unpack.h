/* unpack.h: one interface to the decompressors. Joined streams read as one. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UNPACK_MAGIC_BYTES = 6 };

struct unpack_window {
    uint8_t *in, *out;
    size_t in_left, out_left;
};

enum unpack_result { UNPACK_MORE, UNPACK_END, UNPACK_CORRUPT };

struct unpacker;

/* NULL if `start` is not the start of a packed format. */
struct unpacker *unpacker_for(const uint8_t *start, size_t size);
void unpacker_free(struct unpacker *unpacker);
const char *unpacker_name(const struct unpacker *unpacker);
/* Moves the window along. UNPACK_END means that the data so far is whole. */
enum unpack_result unpacker_run(struct unpacker *unpacker, struct unpack_window *window);
