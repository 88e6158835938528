/* allocator_api.h: what the functions of jemalloc, tcmalloc and mimalloc do, by their names. */
#pragma once
#include "protocol/entry_points.h"

#include <stdint.h>

enum api_kind {
    API_NONE,
    API_ALLOC,     /* returns a block */
    API_NEW,       /* returns a block, but may run a new-handler, and throw */
    API_ALLOC_OUT, /* stores a block through `block`, and returns 0 */
    API_TEXT,      /* returns a string; only if `block` is NULL, where it has that argument */
    API_WIDE_TEXT, /* returns a wide string */
    API_TEXT_OUT,  /* stores a string through `block` */
    API_FREE,
    API_RESIZE,         /* as realloc */
    API_RESIZE_OR_FREE, /* it frees the old block even if it fails */
    API_RESIZE_OUT,     /* `block` points to the block's address; it returns 0 if it succeeds */
    API_XALLOCX,
    API_DESTROY, /* frees many blocks, and does not say which */
    API_CONTROL, /* the same, if its first argument names a reset or a destruction of an arena */
};

struct api {
    uint8_t kind, entry_point;
    uint8_t block, count, size; /* which arguments those are, from 1; 0 if it has no such */
};

/* jemalloc's names must be without the prefix that a build has given them. */
struct api api_of(const char *name);
