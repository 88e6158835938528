#include "cli/command.h"

#include "base/text.h"
#include "protocol/settings.h"

#include <string.h>

struct word {
    const char *name, *value; /* the value after '=', if any */
    size_t length;
    char letter;
};

static struct word split(const char *text) {
    if (text[1] != '-')
        return (struct word){.name = "", .letter = text[1], .value = text[2] ? text + 2 : NULL};
    size_t length = strcspn(text + 2, "=");
    return (struct word){text + 2, text[2 + length] ? text + 3 + length : NULL, length, 0};
}

static bool is_named(struct word word, const char *name) {
    return strlen(name) == word.length && !strncmp(name, word.name, word.length);
}

static const char *take_value(struct word word, const char *name, const char *operand, char ***rest,
                              struct error *err) {
    if (!operand && word.value) {
        error_format(err, "--%s takes no value", name);
        return NULL;
    }
    if (operand && !word.value && !**rest) {
        error_format(err, "--%s needs a value: %s", name, operand);
        err->kind = ERROR_MISSING_VALUE;
        return NULL;
    }
    return !operand ? "" : word.value ? word.value : *(*rest)++;
}

static bool take_option(struct arguments *arguments, const struct command *command,
                        const char *text, char ***rest, struct error *err) {
    struct word word = split(text);
    if (is_named(word, "help") || word.letter == 'h')
        return arguments->wants_help = true;
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        const struct option_row *row = &option_table[option];
        if (!(command->options >> option & 1) ||
            !(word.letter ? word.letter == row->letter : is_named(word, row->name)))
            continue;
        const char *value = take_value(word, row->name, row->operand, rest, err);
        if (value)
            VEC_PUSH(arguments->options[option], value);
        return value;
    }
    for (const struct setting *row = setting_table;
         command->takes_settings && row < setting_table + setting_count; row++) {
        if (!is_named(word, row->flag))
            continue;
        const char *value = row->operand ? take_value(word, row->flag, row->operand, rest, err)
                            : word.value ? word.value
                                         : "1";
        if (!value)
            return false;
        if (!*value || !row->parse(&(struct settings){0}, value))
            return error_set(err, "--%s: \"%s\" is not %s", row->flag, value, row->expected);
        VEC_PUSH(arguments->settings,
                 arena_printf(&arguments->arena, "%s=%s", row->variable, value));
        return true;
    }
    return error_set(err, "%s has no option %s; see `mtracer %s --help`", command->name, text,
                     command->name);
}

bool arguments_parse(struct arguments *arguments, const struct command *command, char **argv,
                     struct error *err) {
    for (bool options_are_over = false; *argv;) {
        const char *text = *argv++;
        if (options_are_over || text[0] != '-' || !text[1]) {
            VEC_PUSH(arguments->operands, text);
            options_are_over |= command->runs_program;
        } else if (!strcmp(text, "--")) {
            options_are_over = true;
        } else if (!take_option(arguments, command, text, &argv, err)) {
            return false;
        }
    }
    size_t count = arguments->operands.count;
    if (arguments->wants_help ||
        (count >= command->fewest_operands && count <= command->most_operands))
        return true;
    return error_set(err, "too %s operands; usage: mtracer %s %s",
                     count < command->fewest_operands ? "few" : "many", command->name,
                     command->usage);
}

void arguments_release(struct arguments *arguments) {
    VEC_FREE(arguments->operands);
    VEC_FREE(arguments->settings);
    for (int option = 0; option < OPTION_COUNT; option++)
        VEC_FREE(arguments->options[option]);
    arena_release(&arguments->arena);
}

const char *arguments_value(const struct arguments *arguments, enum option option) {
    const struct text_list *values = &arguments->options[option];
    return values->count ? values->items[values->count - 1] : NULL;
}

static bool refuse(const struct arguments *arguments, enum option option, const char *expected,
                   struct error *err) {
    return error_set(err, "--%s: \"%s\" is not %s", option_table[option].name,
                     arguments_value(arguments, option), expected);
}

bool arguments_size(const struct arguments *arguments, enum option option, int64_t *bytes,
                    struct error *err) {
    const char *value = arguments_value(arguments, option);
    return !value || settings_parse_size(value, (uint64_t *)bytes) ||
           refuse(arguments, option, "a size, such as 4096, 64K or 1.5G", err);
}

bool arguments_time(const struct arguments *arguments, enum option option, int64_t *ms,
                    struct error *err) {
    const char *value = arguments_value(arguments, option);
    return !value || settings_parse_time(value, (uint64_t *)ms) ||
           refuse(arguments, option, "a time, such as 250ms, 30s, 10m or 2h", err);
}

bool arguments_count(const struct arguments *arguments, enum option option, uint32_t *count,
                     struct error *err) {
    const char *value = arguments_value(arguments, option);
    return !value || settings_parse_count(value, 0, UINT32_MAX, count) ||
           refuse(arguments, option, "a whole number", err);
}

bool arguments_choice(const struct arguments *arguments, enum option option,
                      const char *const *words, int *choice, struct error *err) {
    const char *value = arguments_value(arguments, option);
    for (int i = 0; value && words[i]; i++) {
        if (!strcmp(value, words[i])) {
            *choice = i;
            return true;
        }
    }
    if (!value)
        return true;
    struct buffer expected = {0};
    for (int i = 0; words[i]; i++)
        buffer_printf(&expected, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    refuse(arguments, option, buffer_text(&expected), err);
    VEC_FREE(expected);
    return false;
}
