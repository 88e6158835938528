#include "cli/command.h"

#include "base/text.h"
#include "protocol/settings.h"

#include <string.h>

/* An option as it was typed: "--name", "--name=value", "-l" or "-lvalue". */
struct word {
    const char *name; /* `length` bytes of it; empty if there is a letter */
    size_t length;
    char letter;
    const char *value; /* NULL unless it is in the same word */
};

static struct word split(const char *text) {
    if (text[1] != '-') {
        struct word word = {.name = "", .letter = text[1]};
        if (text[2])
            word.value = text + 2;
        return word;
    }
    const char *name = text + strlen("--");
    struct word word = {.name = name, .length = strcspn(name, "=")};
    if (name[word.length] == '=')
        word.value = name + word.length + 1;
    return word;
}

static bool is_named(struct word word, const char *name) {
    return strlen(name) == word.length && !strncmp(name, word.name, word.length);
}

/* The value in the word, or else the next word, which it takes from `*rest`. A switch, which has no
 * `operand`, gives "". NULL after a failure. */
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
    if (!operand)
        return "";
    if (word.value)
        return word.value;
    return *(*rest)++;
}

static bool names_option(struct word word, const struct option_row *row) {
    if (word.letter)
        return word.letter == row->letter;
    return is_named(word, row->name);
}

static bool take_setting(struct arguments *arguments, const struct setting *row, struct word word,
                         char ***rest, struct error *err) {
    const char *value;
    if (row->operand)
        value = take_value(word, row->flag, row->operand, rest, err);
    else
        value = text_or(word.value, "1");
    if (!value)
        return false;
    if (!*value || !row->parse(&(struct settings){0}, value))
        return error_set(err, "--%s: \"%s\" is not %s", row->flag, value, row->expected);
    VEC_PUSH(arguments->settings, arena_printf(&arguments->arena, "%s=%s", row->variable, value));
    return true;
}

static bool take_option(struct arguments *arguments, const struct command *command,
                        const char *text, char ***rest, struct error *err) {
    struct word word = split(text);
    if (is_named(word, "help") || word.letter == 'h') {
        arguments->wants_help = true;
        return true;
    }
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        const struct option_row *row = &option_table[option];
        if (!command_accepts(command, option) || !names_option(word, row))
            continue;
        const char *value = take_value(word, row->name, row->operand, rest, err);
        if (!value)
            return false;
        VEC_PUSH(arguments->options[option], value);
        return true;
    }
    for (size_t i = 0; command->takes_settings && i < setting_count; i++)
        if (is_named(word, setting_table[i].flag))
            return take_setting(arguments, &setting_table[i], word, rest, err);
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
    if (!value || settings_parse_size(value, (uint64_t *)bytes))
        return true;
    return refuse(arguments, option, "a size, such as 4096, 64K or 1.5G", err);
}

bool arguments_time(const struct arguments *arguments, enum option option, int64_t *ms,
                    struct error *err) {
    const char *value = arguments_value(arguments, option);
    if (!value || settings_parse_time(value, (uint64_t *)ms))
        return true;
    return refuse(arguments, option, "a time, such as 250ms, 30s, 10m or 2h", err);
}

bool arguments_count(const struct arguments *arguments, enum option option, uint32_t *count,
                     struct error *err) {
    const char *value = arguments_value(arguments, option);
    if (!value || settings_parse_count(value, 0, UINT32_MAX, count))
        return true;
    return refuse(arguments, option, "a whole number", err);
}

bool arguments_choice(const struct arguments *arguments, enum option option,
                      const char *const *words, int *choice, struct error *err) {
    const char *value = arguments_value(arguments, option);
    if (!value)
        return true;
    for (int i = 0; words[i]; i++) {
        if (!strcmp(value, words[i])) {
            *choice = i;
            return true;
        }
    }
    struct buffer expected = {0};
    for (int i = 0; words[i]; i++) {
        if (i)
            buffer_add_text(&expected, words[i + 1] ? ", " : " or ");
        buffer_add_text(&expected, words[i]);
    }
    refuse(arguments, option, buffer_text(&expected), err);
    VEC_FREE(expected);
    return false;
}
