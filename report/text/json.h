/* json.h: the pieces that JSON reports share. A member is appended with a comma before it,
 * unless the buffer ends with its object's opening brace. */
#pragma once
#include "base/text.h"
#include "report/analysis/view_result.h"

void json_add_number(struct buffer *out, const char *name, int64_t value);
void json_add_bool(struct buffer *out, const char *name, bool value);
/* "true" or "false" */
const char *json_bool_text(bool value);
/* Adds nothing if `text` is NULL. */
void json_add_text(struct buffer *out, const char *name, const char *text);
/* Begins the object: its format, the process, totals, memory and notes. */
void json_begin(struct buffer *out, const struct sheet *sheet, const struct message_list *notes);
void json_add_notes(struct buffer *out, const struct snapshot *snapshot);
/* Adds `unexplained`, if the heap does not explain that change. */
void json_add_unexplained(struct buffer *out, const struct balance *change);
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
/* Moves the buffer's text to `file`, once there is enough to be worth a call. With `is_last` it
 * moves whatever there is, and frees the buffer. */
void json_flush(struct buffer *out, FILE *file, bool is_last);
