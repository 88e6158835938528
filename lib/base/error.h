/* error.h: an error is a message that gathers context on its way up. */
#pragma once
#include <stdbool.h>

/* Only failures that some caller acts on need a kind of their own. */
enum error_kind {
    ERROR_OTHER,
    ERROR_MISSING_VALUE,
    ERROR_NO_ROOM,
    ERROR_NOT_TRACED,
    ERROR_NOTHING_YET,
    ERROR_OUT_OF_REACH,
    ERROR_NO_ANSWER,
    ERROR_OTHER_VERSION
};

struct error {
    enum error_kind kind; /* error_format resets it, and error_prefix keeps it */
    char text[2048];
};

__attribute__((format(printf, 2, 3))) void error_format(struct error *err, const char *format, ...);
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *err, const char *format, ...);
__attribute__((format(printf, 2, 3))) void error_format_errno(struct error *err, const char *format,
                                                              ...);

static inline bool error_result(void) {
    return false;
}

/* Each gives false. They are macros so that static analysis can see that. */
#define error_set(...) (error_format(__VA_ARGS__), error_result())
/* Puts "CONTEXT: " before the message. */
#define error_wrap(...) (error_prefix(__VA_ARGS__), error_result())
/* Puts ": " and errno's text after the message. */
#define error_errno(...) (error_format_errno(__VA_ARGS__), error_result())
