/* function_names.h: what can be told from a frame's names, and plainer forms of them. */
#pragma once
#include "base/buffer.h"
#include "snapshot/snapshot.h"

/* Appends the name without what differs from build to build: clone suffixes, symbol versions and
 * Rust's hashes. */
void name_add_stable(struct buffer *out, const char *name);
/* As name_add_stable, and also without the return type, parameters and template arguments. */
void name_add_short(struct buffer *out, const char *name);
/* The length of the name without its parameter list. */
size_t name_length_before_parameters(const char *name);

/* Whether a function or a type is of a standard library, or of one that is as basic: tokio, Abseil,
 * and the containers of Qt. */
bool name_is_of_library(const char *name);

enum frame_role {
    ROLE_OWN,
    ROLE_WRAPPER, /* only passes a request on to the allocator */
    ROLE_LIBRARY, /* see name_is_of_library */
    ROLE_STARTUP, /* below main, or below a thread's function */
};
enum frame_role frame_role(const struct snapshot *snapshot, const struct frame *frame);

/* Appends the function, or else "module+0xoffset", or else the address. Not yet safe to show. */
void frame_add_name(struct buffer *out, const struct snapshot *snapshot, const struct frame *frame);
/* Appends a mark if other functions have the same code. Not yet safe to show. */
void frame_add_sharers(struct buffer *out, const struct frame *frame);
/* Appends the name and its file and line, or else its module, safe to show. */
void frame_add_text(struct buffer *out, const struct snapshot *snapshot, const struct frame *frame);
