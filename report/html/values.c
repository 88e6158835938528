#include "report/html/values.h"

#include "base/text.h"

void html_separate(struct buffer *out) {
    if (!strchr("[{", out->items[out->count - 1]))
        buffer_add_byte(out, ',');
}

void html_add_text(struct buffer *out, const char *text) {
    struct buffer safe = {0};
    text_add_safe(&safe, text_or(text, ""));
    text_add_json(out, buffer_text(&safe));
    VEC_FREE(safe);
}

void html_add_texts(struct buffer *out, const char *name, const char *const *texts, size_t count) {
    buffer_printf(out, ",\"%s\":[", name);
    for (size_t i = 0; i < count; i++) {
        html_separate(out);
        html_add_text(out, texts[i]);
    }
    buffer_add_byte(out, ']');
}
