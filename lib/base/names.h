/* names.h: numbers distinct strings from 0, in the order first seen. Empty when zeroed. */
#pragma once
#include "base/alloc.h"
#include "base/arena.h"
#include "base/index.h"

struct names {
    VEC(const char *) list;
    struct index index;
};

/* A new string is copied into `home`. */
uint32_t names_add(struct names *names, struct arena *home, const char *text, size_t length);
uint32_t names_id(struct names *names, struct arena *home, const char *text);
bool names_has(const struct names *names, const char *text);
const char *names_text(const struct names *names, size_t id);
/* The one copy of `text`; NULL for NULL. */
const char *names_intern(struct names *names, struct arena *home, const char *text);
/* The strings stay in their arena. */
void names_release(struct names *names);
