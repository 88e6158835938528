#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void compose(struct error *err, const char *cause,
                                                          const char *format, va_list args) {
    vsnprintf(err->text, sizeof err->text, format, args);
    size_t used = strlen(err->text);
    if (cause)
        snprintf(err->text + used, sizeof err->text - used, ": %s", cause);
}

void error_format(struct error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, NULL, format, args);
    err->kind = ERROR_OTHER;
    va_end(args);
}

void error_prefix(struct error *err, const char *format, ...) {
    struct error cause = *err;
    va_list args;
    va_start(args, format);
    compose(err, cause.text, format, args);
    va_end(args);
}

void error_format_errno(struct error *err, const char *format, ...) {
    const char *cause = strerror(errno);
    va_list args;
    va_start(args, format);
    compose(err, cause, format, args);
    err->kind = ERROR_OTHER;
    va_end(args);
}
