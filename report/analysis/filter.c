#include "report/analysis/filter.h"

#include "base/text.h"
#include "report/analysis/function_names.h"
#include "snapshot/input.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libiberty/demangle.h>
#include <regex.h>
#include <string.h>
#include <unistd.h>

enum { STEP_LIMIT = 64 };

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
    const char *expression =
        kind == PATTERN_ALLOCATOR ? arena_printf(&filter->arena, "^(%s)$", text) : text;
    /* "operator[]" or "f(int" is no expression, but still a text to look for. */
    pattern->has_regex = !regcomp(&pattern->regex, expression, REG_EXTENDED | REG_NOSUB);
    return true;
}

/* As in LeakSanitizer: found anywhere in a name, unless ^ or $ ties it to an end. */
static void add_suppression(struct filter *filter, const char *text) {
    bool from_start = *text == '^', to_end = text_ends(text, "$");
    struct pattern *pattern = add_pattern(filter, PATTERN_SUPPRESS, text);
    pattern->glob =
        arena_printf(&filter->arena, "%s%.*s%s", from_start ? "" : "*",
                     (int)strlen(text) - from_start - to_end, text + from_start, to_end ? "" : "*");
}

static const char *step_for(struct filter *filter, const char *line) {
    char *plain = text_starts(line, "fun:") && strlen(line) < 1000
                      ? cplus_demangle(line + 4, DMGL_AUTO | DMGL_PARAMS)
                      : NULL;
    const char *step =
        plain ? arena_printf(&filter->arena, "fun:%s", plain) : arena_strdup(&filter->arena, line);
    free(plain);
    return step;
}

static bool is_allocator_step(const char *step) {
    static const char *const names[] = {"fun:malloc",       "fun:calloc",   "fun:realloc",
                                        "fun:*alloc",       "fun:memalign", "fun:posix_memalign",
                                        "fun:aligned_alloc"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(step, names[i]))
            return true;
    return text_starts(step, "fun:operator new") || text_starts(step, "fun:_Zn");
}

static bool read_block(struct filter *filter, struct input *input, struct error *err) {
    const char *steps[STEP_LIMIT];
    size_t count = 0, length, lines = 0;
    bool is_about_leaks = false, has_allocator = false;
    for (const char *line; (line = input_line(input, &length));) {
        line += strspn(line, " \t");
        if (!strcmp(line, "}")) {
            if (is_about_leaks && (count || has_allocator))
                VEC_PUSH(filter->sequences,
                         (struct sequence){arena_copy(&filter->arena, steps, count * sizeof *steps),
                                           count});
            return true;
        }
        if (*line == '#' || ++lines == 1)
            continue;
        if (lines == 2)
            is_about_leaks = text_ends(line, ":Leak");
        if (!text_starts(line, "fun:") && !text_starts(line, "obj:") &&
            !text_starts(line, "src:") && strcmp(line, "...") != 0)
            continue;
        if (count == STEP_LIMIT)
            return error_set(err, "a suppression has more than the limit of %d frames", STEP_LIMIT);
        steps[count] = step_for(filter, line);
        if (!count && !has_allocator && is_allocator_step(steps[0]))
            has_allocator = true;
        else
            count++;
    }
    return error_set(err, "the file ends inside a suppression: a } is missing");
}

bool filter_read_suppressions(struct filter *filter, const char *path, struct error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    struct input *input = input_open(fd);
    input_expect_text(input);
    bool ok = true;
    size_t length;
    for (const char *line; ok && (line = input_line(input, &length));) {
        if (strlen(line) != length)
            ok = error_set(err, "it has a NUL byte, so it is not UTF-8 text");
        line += strspn(line, " \t");
        line += text_starts(line, "leak:") ? 5 + strspn(line + 5, " \t") : 0;
        if (!ok || *line == '#')
            continue;
        if (!strcmp(line, "{"))
            ok = read_block(filter, input, err);
        else if (!line[strspn(line, "^$")] || !strcmp(line, "}"))
            ok = error_set(err, "expected a pattern");
        else
            add_suppression(filter, line);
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
    VEC_FREE(filter->sequences);
    arena_release(&filter->arena);
}

static bool pattern_matches(const struct pattern *pattern, const char *name) {
    if (!name)
        return false;
    if (pattern->kind == PATTERN_ALLOCATOR ? !strcmp(name, pattern->text)
                                           : !!strstr(name, pattern->text))
        return true;
    return !fnmatch(pattern->glob, name, 0) ||
           (pattern->has_regex && !regexec(&pattern->regex, name, 0, NULL, 0));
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
    const struct module *module = frame_module(snapshot, frame);
    const char *const names[] = {frame->function, buffer_text(&short_name), frame->file,
                                 module ? module->path : NULL};
    unsigned kinds = 0;
    VEC_EACH (pattern, filter->patterns) {
        /* Folders count only when asked for: a program built in ~/cache is not all "cache". */
        bool wants_folders = strchr((*pattern)->text, '/');
        for (size_t i = 0; i < ((*pattern)->kind == PATTERN_ALLOCATOR ? 2 : COUNT_OF(names)); i++)
            if (pattern_matches(*pattern, i < 2 || !names[i] || wants_folders
                                              ? names[i]
                                              : text_basename(names[i])))
                kinds |= 1U << (*pattern)->kind;
    }
    VEC_FREE(short_name);
    return kinds;
}

static bool step_matches(const char *step, const struct snapshot *snapshot,
                         const struct frame *frame) {
    const struct module *module = frame_module(snapshot, frame);
    const char *name = *step == 'f'   ? frame->function
                       : *step == 'o' ? (module ? module->path : NULL)
                       : frame->file  ? text_basename(frame->file)
                                      : NULL;
    name = name ? name : "???";
    if (*step == 's') {
        const char *colon = strchr(step + 4, ':');
        size_t length = colon ? (size_t)(colon - step - 4) : strlen(step + 4);
        return strlen(name) == length && text_starts(step + 4, name) &&
               (!colon || strtoul(colon + 1, NULL, 10) == frame->line);
    }
    return !strcmp(name, step + 4) || !fnmatch(step + 4, name, 0);
}

static bool sequence_matches(const struct sequence *sequence, const struct snapshot *snapshot,
                             const struct stack *stack) {
    size_t step = 0, retry_step = 0;
    for (uint32_t level = 0, retry_level = 0; step < sequence->count;) {
        if (!strcmp(sequence->steps[step], "...")) {
            retry_step = ++step;
            retry_level = level;
        } else if (level < stack->depth && step_matches(sequence->steps[step], snapshot,
                                                        stack_frame(snapshot, stack, level))) {
            step++;
            level++;
        } else if (retry_step && retry_level < stack->depth) {
            step = retry_step;
            level = ++retry_level;
        } else {
            return false;
        }
    }
    return true;
}

bool filter_sequence_matches(const struct filter *filter, const struct snapshot *snapshot,
                             const struct stack *stack) {
    VEC_EACH (sequence, filter->sequences)
        if (sequence_matches(sequence, snapshot, stack))
            return true;
    return false;
}
