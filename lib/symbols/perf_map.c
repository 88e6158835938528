#include "symbols/perf_map.h"

#include "base/text.h"

#include <string.h>

enum { LINE_BYTES = 4096, LARGEST_CODE = 16 << 20 };

struct perf_map_path perf_map_path(int pid) {
    struct perf_map_path path;
    snprintf(path.text, sizeof path.text, "/tmp/perf-%d.map", pid);
    return path;
}

static size_t first_above(const struct perf_query *queries, size_t count, uint64_t address) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (queries[middle].address > address)
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void take_line(char *line, uint64_t offset, struct perf_query *queries, size_t count) {
    char *at, *name;
    uint64_t start = strtoull(line, &at, 16);
    uint64_t size = strtoull(at, &name, 16);
    if (at == line || name == at || !strspn(name, " \t") || size > LARGEST_CODE)
        return;
    name += strspn(name, " \t");
    name[strcspn(name, "\r\n")] = 0;
    for (size_t i = first_above(queries, count, start);
         *name && i < count && queries[i].address - start <= size; i++) {
        if (queries[i].name && offset >= queries[i].map_bytes)
            continue;
        free(queries[i].name);
        queries[i].name = must_strdup(name);
    }
}

void perf_map_read(FILE *file, struct perf_query *queries, size_t count) {
    char line[LINE_BYTES];
    uint64_t offset = 0;
    for (bool is_start = true; fgets(line, sizeof line, file);) {
        bool is_whole = strchr(line, '\n');
        size_t length = strlen(line);
        if (is_start && (is_whole || !feof(file)))
            take_line(line, offset, queries, count);
        offset += length;
        is_start = is_whole;
    }
}

/* Cuts ":123" off the end. */
static uint32_t take_number(char *text) {
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = 0;
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* "~name file:line:column", where the first character tells how far it is optimised. Both the name
 * and the file may have spaces. */
static struct frame of_javascript(char *text) {
    static const char *const file_starts[] = {" file://", " node:", " /", " "};
    struct frame frame = {.language = LANGUAGE_JAVASCRIPT};
    text +=
        text[0] == 'o' && text[1] && strchr("+*", text[1]); /* entered in the middle of a loop */
    if (*text && strchr("+*", *text))
        frame.flags = FRAME_OPTIMISED;
    text += strspn(text, "~^+*'");
    char *space = NULL;
    for (size_t i = 0; !space && i < COUNT_OF(file_starts); i++)
        space = strstr(text, file_starts[i]);
    if (space) {
        *space++ = 0;
        uint32_t last = take_number(space);
        uint32_t first = take_number(space);
        frame.line = first ? first : last;
        if (text_starts(space, "file://"))
            frame.file = space + strlen("file://");
        else if (*space)
            frame.file = space;
    }
    frame.function = *text ? text : "(anonymous)";
    return frame;
}

/* "instance void [Assembly] Space.Class::Method(int32)[Tier]". `colons` is where the method starts.
 */
static struct frame of_dotnet(char *name, char *colons) {
    const char *tier = strrchr(name, '[');
    bool is_optimised = tier > colons && text_starts(tier, "[Optimized");
    colons[strcspn(colons, "(")] = 0;
    *colons = '.';
    memmove(colons + 1, colons + 2, strlen(colons + 1));
    /* The class follows its assembly, and may have others in its own brackets. */
    char *start = colons;
    for (int depth = 0; start > name && (depth || start[-1] != ' '); start--)
        depth += (start[-1] == ']') - (start[-1] == '[');
    if (strstr(start, "IL_STUB") || text_starts(start, "dynamicClass"))
        return (struct frame){.function = start, .language = LANGUAGE_JIT};
    return (struct frame){.function = start,
                          .flags = is_optimised ? FRAME_OPTIMISED : 0,
                          .language = LANGUAGE_DOTNET};
}

static struct frame parse(char *name) {
    static const char *const of_v8[] = {
        "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
    for (size_t i = 0; i < COUNT_OF(of_v8); i++)
        if (text_starts(name, of_v8[i]))
            return of_javascript(name + strlen(of_v8[i]));
    char *colons = strstr(name, "::");
    if (colons && strchr(colons, '(') && memmem(name, (size_t)(colons - name), "] ", 2))
        return of_dotnet(name, colons);
    /* "void a.b.Class.method(int, long)" */
    char *space = strchr(name, ' ');
    char *parameters = space ? strchr(space, '(') : NULL;
    if (parameters && name[strlen(name) - 1] == ')' &&
        memchr(space, '.', (size_t)(parameters - space)) &&
        !memchr(space + 1, ' ', (size_t)(parameters - space - 1))) {
        *parameters = 0;
        return (struct frame){
            .function = space + 1, .flags = FRAME_OPTIMISED, .language = LANGUAGE_JAVA};
    }
    return (struct frame){.function = name, .language = LANGUAGE_JIT};
}

struct frame perf_map_frame(char *name, uint64_t address) {
    struct frame frame = parse(name);
    frame.address = address;
    return frame;
}
