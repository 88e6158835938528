#include "formats/input.h"

#include "formats/unpack.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 128 << 10, FREE_GROWTH_BYTES = 128 << 20 };

struct input {
    int fd;
    struct unpacker *unpacker;
    struct unpack_window window;
    uint8_t packed[READ_BYTES];
    uint64_t packed_total, total; /* bytes so far: from the file, and unpacked */
    uint64_t excused;             /* see input_excuse */
    uint64_t line_number;
    struct buffer text;
    size_t used, searched; /* offsets in `text`; no line ends between them */
    char *line;
    size_t line_length;
    bool is_at_end, file_is_at_end, has_failed, repeats, is_unfinished, is_over_limit;
    struct error failure;
};

static size_t read_some(struct input *input, void *into, size_t room) {
    if (input->file_is_at_end)
        return 0;
    ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, into, room));
    if (got < 0) {
        error_format_errno(&input->failure, "reading fails at byte %" PRIu64, input->packed_total);
        input->has_failed = true;
    }
    if (got <= 0) {
        input->file_is_at_end = true;
        return 0;
    }
    input->packed_total += (size_t)got;
    return (size_t)got;
}

static size_t unpack_some(struct input *input, uint8_t *into) {
    struct unpack_window *window = &input->window;
    window->out = into;
    window->out_left = READ_BYTES;
    while (window->out == into && !input->has_failed) {
        if (!window->in_left) {
            window->in = input->packed;
            window->in_left = read_some(input, input->packed, READ_BYTES);
        }
        bool is_last = !window->in_left;
        enum unpack_result result = unpacker_run(input->unpacker, window);
        bool is_cut_short = is_last && result == UNPACK_MORE && window->out == into;
        if (result == UNPACK_CORRUPT || is_cut_short) {
            error_format(&input->failure, "its %s data is %s byte %" PRIu64,
                         unpacker_name(input->unpacker),
                         is_cut_short ? "cut short at" : "corrupt near",
                         input->packed_total - window->in_left);
            input->has_failed = true;
        }
        if (is_last)
            break;
    }
    return (size_t)(window->out - into);
}

static void check_limits(struct input *input) {
    uint64_t packed = input->packed_total - input->window.in_left;
    if (input->total > INPUT_SIZE_LIMIT)
        error_format(&input->failure, "it is larger than the limit of 256 GiB");
    else if (input->total - input->excused > FREE_GROWTH_BYTES + packed * INPUT_RATIO_LIMIT)
        error_format(
            &input->failure,
            "it unpacks to more than the limit of %d times its size; unpack it first if it is real",
            INPUT_RATIO_LIMIT);
    else
        return;
    input->is_over_limit = true;
    input->has_failed = true;
}

static bool fill(struct input *input) {
    struct buffer *text = &input->text;
    if (input->is_at_end || input->has_failed)
        return false;
    if (input->used) {
        text->count -= input->used;
        memmove(text->items, text->items + input->used, text->count);
        input->searched -= input->used;
        input->used = 0;
    }
    VEC_RESERVE(*text, text->count + READ_BYTES + 1);
    uint8_t *into = (uint8_t *)text->items + text->count;
    size_t got;
    if (input->unpacker)
        got = unpack_some(input, into);
    else
        got = read_some(input, into, READ_BYTES);
    text->count += got;
    input->total += got;
    input->is_at_end = !got;
    check_limits(input);
    return got && !input->has_failed;
}

struct input *input_open(int fd) {
    struct input *input = must_calloc(1, sizeof *input);
    input->fd = fd;
    size_t size = 0;
    while (size < UNPACK_MAGIC_BYTES && !input->file_is_at_end)
        size += read_some(input, input->packed + size, READ_BYTES - size);
    input->unpacker = unpacker_for(input->packed, size);
    input->window = (struct unpack_window){.in = input->packed, .in_left = size};
    VEC_RESERVE(input->text, READ_BYTES + 1);
    if (!input->unpacker) {
        buffer_add(&input->text, input->packed, size);
        input->window.in_left = 0;
    }
    return input;
}

void input_close(struct input *input) {
    unpacker_free(input->unpacker);
    VEC_FREE(input->text);
    free(input);
}

const char *input_peek(struct input *input, size_t wanted, size_t *size) {
    while (input->text.count - input->used < wanted && fill(input))
        continue;
    *size = input->text.count - input->used;
    return input->text.items + input->used;
}

const char *input_take(struct input *input, size_t *size) {
    const char *bytes = input_peek(input, 1, size);
    input->used = input->searched = input->text.count;
    return bytes;
}

const char *input_rest(struct input *input, size_t limit, size_t *size) {
    const char *rest = input_peek(input, limit + 1, size);
    if (*size > limit) {
        error_format(&input->failure, "it is larger than the limit of %zu bytes", limit);
        input->has_failed = true;
    }
    return rest;
}

static char *find_line_end(struct input *input) {
    struct buffer *text = &input->text;
    for (;;) {
        char *end = memchr(text->items + input->searched, '\n', text->count - input->searched);
        input->searched = end ? (size_t)(end - text->items) + 1 : text->count;
        if (input->searched - input->used > INPUT_LINE_LIMIT) {
            error_format(&input->failure, "line %" PRIu64 " is longer than the limit of 16 MiB",
                         input->line_number + 1);
            input->has_failed = true;
            return NULL;
        }
        if (end)
            return end;
        if (!fill(input)) {
            input->is_unfinished = !input->has_failed && input->used < text->count;
            return input->is_unfinished ? text->items + text->count : NULL;
        }
    }
}

/* Refuses line ends and end marks that no tool writes. Only the ends of a file are looked at, as a
 * name may have any byte in it. */
static bool check_line(struct input *input, const char *line, const char *end) {
    const char *cause = NULL;
    size_t length = (size_t)(end - line);
    if (input->line_number == 1 && input->is_unfinished && memchr(line, '\r', length) &&
        !memchr(line, 0, length))
        cause = "its lines end with CR alone; convert it, as with `tr '\\r' '\\n'`";
    else if (length && end[-1] == '\x1a' && (length == 1 || input->is_unfinished))
        cause = "it has a Ctrl-Z as a mark of its end; remove that byte";
    if (cause) {
        error_format(&input->failure, "line %" PRIu64 ": %s", input->line_number, cause);
        input->has_failed = true;
    }
    return !cause;
}

char *input_line(struct input *input, size_t *length) {
    while (!input->repeats) {
        char *end = find_line_end(input);
        if (!end)
            return NULL;
        char *line = input->text.items + input->used;
        input->used = input->searched;
        input->line_number++;
        size_t mark_bytes = strlen(BYTE_ORDER_MARK);
        if (input->line_number == 1 && (size_t)(end - line) >= mark_bytes &&
            !memcmp(line, BYTE_ORDER_MARK, mark_bytes))
            line += mark_bytes;
        while (end > line && (end[-1] == '\r' || end[-1] == ' ' || end[-1] == '\t'))
            end--;
        if (!check_line(input, line, end))
            return NULL;
        *end = 0;
        input->line = line;
        input->line_length = (size_t)(end - line);
        if (end > line)
            break;
    }
    input->repeats = false;
    *length = input->line_length;
    return input->line;
}

void input_unread(struct input *input) {
    input->repeats = true;
}

uint64_t input_line_number(const struct input *input) {
    return input->line_number;
}

bool input_line_is_unfinished(const struct input *input) {
    return input->is_unfinished;
}

const char *input_failure(const struct input *input) {
    return input->has_failed ? input->failure.text : NULL;
}

bool input_is_over_limit(const struct input *input) {
    return input->is_over_limit;
}

void input_excuse(struct input *input, size_t size) {
    input->excused += size;
}
