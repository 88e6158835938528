#include "report/analysis/filter.h"

#include "base/text.h"
#include "formats/input.h"
#include "snapshot/function_names.h"
#include "snapshot/holders.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <regex.h>
#include <string.h>
#include <unistd.h>

struct pattern {
    enum pattern_kind kind;
    const char *text, *glob;
    bool has_regex;
    regex_t regex;
};

static struct pattern *add_pattern(struct filter *filter, enum pattern_kind kind,
                                   const char *text) {
    struct pattern *pattern = ARENA_NEW(&filter->arena, struct pattern, 1);
    *pattern = (struct pattern){.kind = kind, .text = arena_strdup(&filter->arena, text)};
    VEC_PUSH(filter->patterns, pattern);
    filter->kinds |= 1U << kind;
    return pattern;
}

bool filter_add(struct filter *filter, enum pattern_kind kind, const char *text,
                struct error *err) {
    if (!*text)
        return error_set(err, "the pattern is empty");
    struct pattern *pattern = add_pattern(filter, kind, text);
    pattern->glob = pattern->text;
    const char *expression = text;
    if (kind == PATTERN_ALLOCATOR)
        expression = arena_printf(&filter->arena, "^(%s)$", text);
    /* "operator[]" or "f(int" is no expression, but still a text to look for. */
    pattern->has_regex = !regcomp(&pattern->regex, expression, REG_EXTENDED | REG_NOSUB);
    return true;
}

/* Found anywhere in a name, unless ^ or $ ties it to an end. */
static void add_suppression(struct filter *filter, const char *text) {
    bool from_start = *text == '^';
    bool to_end = text_ends(text, "$");
    struct pattern *pattern = add_pattern(filter, PATTERN_SUPPRESS, text);
    pattern->glob =
        arena_printf(&filter->arena, "%s%.*s%s", from_start ? "" : "*",
                     (int)strlen(text) - from_start - to_end, text + from_start, to_end ? "" : "*");
}

/* Takes `line`, and if that opens a block, the rest of the block from `input`. */
static bool read_suppression(struct filter *filter, struct input *input, const char *line,
                             size_t length, struct error *err) {
    static const char sanitizer_prefix[] = "leak:";
    if (strlen(line) != length)
        return error_set(err, "it has a NUL byte, so it is not UTF-8 text");
    line += strspn(line, " \t");
    bool is_sanitizers = text_starts(line, sanitizer_prefix);
    if (is_sanitizers) {
        line += strlen(sanitizer_prefix);
        line += strspn(line, " \t");
    }
    if (*line == '#')
        return true;
    if (!strcmp(line, "{"))
        return suppressions_read_block(&filter->suppressions, input, err);
    if (!line[strspn(line, "^$")] || !strcmp(line, "}"))
        return error_set(err, "expected a pattern");
    if (is_sanitizers)
        suppressions_add_sanitizer_pattern(&filter->suppressions, line);
    else
        add_suppression(filter, line);
    return true;
}

bool filter_read_suppressions(struct filter *filter, const char *path, struct error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    struct input *input = input_open(fd);
    bool ok = true;
    while (ok) {
        size_t length;
        const char *line = input_line(input, &length);
        if (!line)
            break;
        ok = read_suppression(filter, input, line, length, err);
    }
    if (input_failure(input))
        ok = error_set(err, "%s", input_failure(input));
    if (!ok)
        error_prefix(err, "cannot read %s: line %" PRIu64, path, input_line_number(input));
    input_close(input);
    close(fd);
    return ok;
}

void filter_release(struct filter *filter) {
    VEC_EACH (pattern, filter->patterns)
        if ((*pattern)->has_regex)
            regfree(&(*pattern)->regex);
    VEC_FREE(filter->patterns);
    suppressions_release(&filter->suppressions);
    arena_release(&filter->arena);
}

static bool pattern_matches(const struct pattern *pattern, const char *name) {
    if (!name)
        return false;
    if (pattern->kind == PATTERN_ALLOCATOR && !strcmp(name, pattern->text))
        return true;
    if (pattern->kind != PATTERN_ALLOCATOR && strstr(name, pattern->text))
        return true;
    return !fnmatch(pattern->glob, name, 0) ||
           (pattern->has_regex && !regexec(&pattern->regex, name, 0, NULL, 0));
}

/* Folders count only when asked for: a program built in ~/cache is not all "cache". */
static bool pattern_matches_file(const struct pattern *pattern, const char *path) {
    if (!path)
        return false;
    if (strchr(pattern->text, '/'))
        return pattern_matches(pattern, path);
    return pattern_matches(pattern, text_basename(path));
}

static bool pattern_matches_frame(const struct pattern *pattern, const struct snapshot *snapshot,
                                  const struct frame *frame, const char *short_name) {
    if (pattern_matches(pattern, frame->function) || pattern_matches(pattern, short_name))
        return true;
    if (pattern->kind == PATTERN_ALLOCATOR)
        return false;
    if (pattern_matches_file(pattern, frame->file))
        return true;
    const struct module *module = frame_module(snapshot, frame);
    if (module && pattern_matches_file(pattern, module->path))
        return true;
    /* The blocks may be those of any function that shares this code, so a focus keeps them, and
     * nothing hides them. */
    return pattern->kind == PATTERN_FOCUS && pattern_matches(pattern, frame->shared_with);
}

unsigned filter_kinds_matching(const struct filter *filter, const struct snapshot *snapshot,
                               const struct frame *frame) {
    if (!filter->patterns.count || frame->flags & FRAME_MARKS)
        return 0;
    struct buffer short_name = {0};
    if (frame->function)
        name_add_short(&short_name, frame->function);
    else
        frame_add_name(&short_name, snapshot, frame);
    unsigned kinds = 0;
    VEC_EACH (pattern, filter->patterns)
        if (pattern_matches_frame(*pattern, snapshot, frame, buffer_text(&short_name)))
            kinds |= 1U << (*pattern)->kind;
    VEC_FREE(short_name);
    return kinds;
}

/* A function stands for what it allocated, not for what those blocks or its frame hold. */
static bool is_named_by_function(const struct holder *holder) {
    return holder->kind == ROOT_STACK || holder->kind == LEAF_SIZE || strstr(holder->name, "()");
}

uint8_t *filter_kinds_of_holders(const struct filter *filter, const struct snapshot *snapshot) {
    uint8_t *kinds = must_calloc(snapshot->holders.count + 1, 1);
    struct buffer joined = {0}; /* as in bus.listeners */
    VEC_EACH (pattern, filter->patterns) {
        if ((*pattern)->kind == PATTERN_ALLOCATOR)
            continue;
        for (uint32_t id = 1; id <= snapshot->holders.count; id++) {
            const struct holder *holder = holder_at(snapshot, id);
            joined.count = 0;
            if (holder->kind == STEP_FIELD &&
                !is_named_by_function(holder_at(snapshot, holder->parent)))
                buffer_printf(&joined, "%s%s", holder_at(snapshot, holder->parent)->name,
                              holder->name);
            kinds[id] |= kinds[holder->parent];
            if ((!is_named_by_function(holder) && pattern_matches(*pattern, holder->name)) ||
                (joined.count && pattern_matches(*pattern, buffer_text(&joined))))
                kinds[id] |= 1U << (*pattern)->kind;
        }
    }
    VEC_FREE(joined);
    return kinds;
}
