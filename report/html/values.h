/* values.h: the plain values of a page's data. */
#pragma once
#include "base/buffer.h"

/* Appends a comma, unless a list or an object has just been opened. `out` must not be empty. */
void html_separate(struct buffer *out);
/* Appends `text` as a JSON string that is safe to show. NULL gives the empty string. */
void html_add_text(struct buffer *out, const char *text);
/* Appends a comma, and a member that lists the texts as html_add_text writes them. */
void html_add_texts(struct buffer *out, const char *name, const char *const *texts, size_t count);
