/* json.h: the pieces that JSON reports share. Members are appended with a comma before them. */
#pragma once
#include "base/text.h"
#include "report/analysis/view_result.h"

void json_add_number(struct buffer *out, const char *name, int64_t value);
/* Nothing for NULL. */
void json_add_text(struct buffer *out, const char *name, const char *text);
/* Begins the object: its format, the process, totals, memory and notes. */
void json_begin(struct buffer *out, const struct sheet *sheet, const struct message_list *notes);
void json_add_notes(struct buffer *out, const struct snapshot *snapshot);
void json_add_hidden(struct buffer *out, const struct view_result *viewed);

/* Each frame's JSON, made when it is first needed. Empty when zeroed. */
struct json_frames {
    const char **texts;
    struct arena arena;
};
void json_add_frames(struct buffer *out, struct json_frames *frames, const struct sheet *sheet,
                     const struct stack *stack);
/* Begins a stack's object, with its figures and frames. */
void json_begin_stack(struct buffer *out, struct json_frames *frames, const struct sheet *sheet,
                      const struct stack *stack);
/* Writes what has gathered, once that is worth a call or `is_last`. */
void json_flush(struct buffer *out, FILE *file, bool is_last);
