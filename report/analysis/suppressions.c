#include "report/analysis/suppressions.h"

#include "base/text.h"
#include "snapshot/demangle.h"

#include <string.h>

/* For fnmatch, with no meaning left in any character but `wildcards`. */
static const char *as_glob(struct arena *home, const char *text, size_t length,
                           const char *wildcards) {
    char *glob = ARENA_NEW(home, char, 2 * length + 1);
    char *at = glob;
    for (size_t i = 0; i < length; i++) {
        if (strchr("*?[\\", text[i]) && !strchr(wildcards, text[i]))
            *at++ = '\\';
        *at++ = text[i];
    }
    return glob;
}

void suppressions_add_sanitizer_pattern(struct suppressions *suppressions, const char *pattern) {
    struct arena *home = &suppressions->arena;
    bool from_start = *pattern == '^';
    pattern += from_start;
    size_t length = strcspn(pattern, "$");
    const char *glob =
        arena_printf(home, "%s%s%s", from_start ? "" : "*", as_glob(home, pattern, length, "*"),
                     pattern[length] ? "" : "*");
    VEC_PUSH(suppressions->rules, (struct rule){.first_step = suppressions->steps.count,
                                                .step_count = 2,
                                                .leak_kinds = LEAK_DIRECT | LEAK_INDIRECT});
    VEC_PUSH(suppressions->steps, (struct step){.kind = STEP_ANY_FRAMES});
    VEC_PUSH(suppressions->steps, (struct step){.kind = STEP_ANY_NAME, .glob = glob});
}

/* How the line of one frame is spelled in Valgrind's blocks. */
static const struct step_syntax {
    const char *prefix;
    enum step_kind kind;
    const char *name_ends; /* the characters that end the name */
} step_syntaxes[] = {
    {.prefix = "fun:",
     .kind = STEP_FUNCTION,
     .name_ends = "@"}, /* frames have no symbol versions */
    {.prefix = "obj:", .kind = STEP_OBJECT, .name_ends = ""},
    {.prefix = "src:", .kind = STEP_SOURCE, .name_ends = ":"},
};

static const struct step_syntax *syntax_of(const char *line) {
    for (size_t i = 0; i < COUNT_OF(step_syntaxes); i++)
        if (text_starts(line, step_syntaxes[i].prefix))
            return &step_syntaxes[i];
    return NULL;
}

static bool parse_step(struct arena *home, const char *line, struct step *step) {
    const struct step_syntax *syntax = syntax_of(line);
    if (!syntax) {
        *step = (struct step){.kind = STEP_ANY_FRAMES};
        return !strcmp(line, "...");
    }
    *step = (struct step){.kind = syntax->kind};
    const char *name = line + strlen(syntax->prefix);
    size_t length = strcspn(name, syntax->name_ends);
    step->glob = as_glob(home, name, length, "*?");
    step->is_literal = strcspn(name, "*?") >= length;
    if (step->kind == STEP_SOURCE && name[length])
        step->line = (uint32_t)strtoul(name + length + 1, NULL, 10);
    if (step->kind == STEP_FUNCTION && step->is_literal) {
        char *demangled = demangle(name);
        step->demangled = arena_strdup(home, demangled);
        free(demangled);
    }
    return true;
}

/* A block that only interior pointers reach is not lost here, so "possible" names none of ours. */
static bool parse_kinds(const char *list, unsigned *kinds, struct error *err) {
    static const struct {
        const char *name;
        unsigned kinds;
    } known[] = {{"definite", LEAK_DIRECT},
                 {"indirect", LEAK_INDIRECT},
                 {"all", LEAK_DIRECT | LEAK_INDIRECT},
                 {"possible", 0},
                 {"reachable", 0},
                 {"none", 0}};
    *kinds = 0;
    static const char separators[] = ", \t";
    list += strspn(list, separators);
    while (*list) {
        size_t length = strcspn(list, separators);
        size_t i = 0;
        while (i < COUNT_OF(known) &&
               (strlen(known[i].name) != length || !text_starts(list, known[i].name)))
            i++;
        if (i == COUNT_OF(known))
            return error_set(
                err, "\"%.40s\" is not definite, indirect, possible, reachable, all or none", list);
        *kinds |= known[i].kinds;
        list += length;
        list += strspn(list, separators);
    }
    return true;
}

static bool read_line_of_leak(struct suppressions *suppressions, struct rule *rule,
                              const char *line, struct error *err) {
    static const char kinds_key[] = "match-leak-kinds:";
    struct step step;
    if (text_starts(line, kinds_key))
        return parse_kinds(line + strlen(kinds_key), &rule->leak_kinds, err);
    if (!parse_step(&suppressions->arena, line, &step))
        return error_set(err, "expected fun:, obj:, src: or ..., not \"%.60s\"", line);
    if (rule->step_count == SUPPRESSION_STEP_LIMIT)
        return error_set(err, "a suppression has more than the limit of %d frames",
                         SUPPRESSION_STEP_LIMIT);
    VEC_PUSH(suppressions->steps, step);
    rule->step_count++;
    return true;
}

bool suppressions_read_block(struct suppressions *suppressions, struct input *input,
                             struct error *err) {
    struct rule rule = {.first_step = suppressions->steps.count,
                        .leak_kinds = LEAK_DIRECT | LEAK_INDIRECT};
    size_t length;
    size_t lines = 0; /* without the comments */
    bool is_about_leaks = false;
    for (const char *line = input_line(input, &length); line; line = input_line(input, &length)) {
        line += strspn(line, " \t");
        if (!strcmp(line, "}")) {
            if (rule.step_count && rule.leak_kinds)
                VEC_PUSH(suppressions->rules, rule);
            return true;
        }
        if (*line == '#')
            continue;
        lines++;
        if (lines == 1) /* the rule's name */
            continue;
        if (lines == 2)
            is_about_leaks = text_ends(line, ":Leak");
        else if (is_about_leaks && !read_line_of_leak(suppressions, &rule, line, err))
            return false;
    }
    return error_set(err, "the file ends inside a suppression: a } is missing");
}

void suppressions_release(struct suppressions *suppressions) {
    VEC_FREE(suppressions->rules);
    VEC_FREE(suppressions->steps);
    arena_release(&suppressions->arena);
}
