#include "scan/naming/type_names.h"

#include "base/text.h"

enum { SHOWN_BYTES = 160 };

size_t type_name_argument_length(const char *text) {
    const char *at = text;
    for (int depth = 0; *at && (depth || !strchr(",>", *at)); at++)
        depth += !!strchr("<([{", *at) - (strchr(">)]}", *at) && (at == text || at[-1] != '-'));
    while (at > text && at[-1] == ' ')
        at--;
    return (size_t)(at - text);
}

static size_t prefix_among(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (text_starts(text, *prefixes))
            return strlen(*prefixes);
    return 0;
}

static void add_without_namespaces(struct buffer *out, const char *name) {
    static const char *const unwritten[] = {"__cxx11::", "__1::", "(anonymous namespace)::", NULL};
    for (const char *at = name; *at;) {
        size_t length = prefix_among(at, unwritten);
        if (length)
            at += length;
        else
            buffer_add_byte(out, *at++);
    }
}

void type_name_add_short(struct buffer *out, const char *name) {
    static const char *const defaults[] = {", std::allocator<",
                                           ", std::default_delete<",
                                           ", std::char_traits<",
                                           ", std::less<",
                                           ", std::hash<",
                                           ", std::equal_to<",
                                           ", (__gnu_cxx::",
                                           ", __gnu_cxx::_S_",
                                           ", alloc::alloc::Global",
                                           ", std::hash::random::",
                                           ", std::collections::hash::map::Random",
                                           NULL};
    static const char string[] = "basic_string<char>";
    struct buffer plain = {0};
    add_without_namespaces(&plain, name);
    size_t start = out->count, length = strlen(string);
    const char *at = buffer_text(&plain);
    for (; *at && out->count - start < SHOWN_BYTES; at++) {
        if (prefix_among(at, defaults))
            at += 1 + type_name_argument_length(at + 2);
        else if (!text_starts(at, " >"))
            buffer_add_byte(out, *at);
        if (out->count - start >= length && text_ends(buffer_text(out), string)) {
            out->count -= length;
            buffer_add_text(out, "string");
        }
    }
    if (*at)
        buffer_add_text(out, "…");
    VEC_FREE(plain);
}

bool type_names_agree(const char *from_dwarf, const char *demangled) {
    struct buffer plain[2] = {0};
    add_without_namespaces(&plain[0], from_dwarf);
    add_without_namespaces(&plain[1], demangled);
    const char *a = buffer_text(&plain[0]), *b = buffer_text(&plain[1]);
    size_t length = strcspn(a, "<");
    if (a[length] && !strstr(a, "lambda"))
        length += 1 + strcspn(a + length + 1, "<,> ");
    bool agree = !strncmp(a, b, length) && strchr("<,> ", b[length]);
    VEC_FREE(plain[0]);
    VEC_FREE(plain[1]);
    return agree;
}
