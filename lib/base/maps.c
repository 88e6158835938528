#include "base/maps.h"

#include "base/text.h"

#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 4096 };

struct maps maps_open(int fd) {
    return (struct maps){.fd = fd};
}

void maps_close(struct maps *maps) {
    VEC_FREE(maps->text);
}

char *maps_next_line(struct maps *maps) {
    struct buffer *text = &maps->text;
    for (;;) {
        VEC_RESERVE(*text, text->count + READ_BYTES);
        char *line = text->items + maps->used;
        char *end = memchr(line, '\n', text->count - maps->used);
        if (end) {
            *end = 0;
            maps->used = (size_t)(end + 1 - text->items);
            return line;
        }
        text->count -= maps->used;
        memmove(text->items, line, text->count);
        maps->used = 0;
        ssize_t got =
            pread(maps->fd, text->items + text->count, READ_BYTES, (off_t)maps->file_offset);
        if (got <= 0)
            return NULL;
        text->count += (size_t)got;
        maps->file_offset += (size_t)got;
    }
}

static void unescape_newlines(char *path) {
    static const char newline[] = "\\012";
    for (char *escape = strstr(path, newline); escape; escape = strstr(escape + 1, newline)) {
        const char *rest = escape + strlen(newline);
        *escape = '\n';
        memmove(escape + 1, rest, strlen(rest) + 1);
    }
}

/* A line is "START-END rwxp OFFSET DEVICE INODE   PATH". */
bool maps_next(struct maps *maps, struct mapping *mapping) {
    char *at = maps_next_line(maps);
    if (!at)
        return false;
    *mapping = (struct mapping){.start = strtoull(at, &at, 16)};
    if (*at != '-')
        return false;
    mapping->end = strtoull(at + 1, &at, 16);
    if (strnlen(at, sizeof " rwxp") < sizeof " rwxp")
        return false;
    mapping->is_readable = at[1] == 'r';
    mapping->is_writable = at[2] == 'w';
    mapping->is_executable = at[3] == 'x';
    mapping->is_shared = at[4] == 's';
    mapping->offset = strtoull(at + 5, &at, 16);
    mapping->inode = strtoull(strchrnul(at + strspn(at, " "), ' '), &at, 10);
    at += strspn(at, " ");
    mapping->is_deleted = text_ends(at, " (deleted)");
    if (mapping->is_deleted)
        at[strlen(at) - strlen(" (deleted)")] = 0;
    unescape_newlines(at);
    mapping->path = at;
    return true;
}
