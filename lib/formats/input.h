/* input.h: a file or standard input, unpacked if it is gzip, bzip2, xz, zstd or lz4, as lines. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

enum {
    INPUT_LINE_LIMIT = 16 << 20,
    /* Beyond the first 128 MiB, packed data may grow this many times. */
    INPUT_RATIO_LIMIT = 20000,
};
#define INPUT_SIZE_LIMIT (1ULL << 38)

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* in UTF-8 */

struct input;

/* Borrows `fd`. */
struct input *input_open(int fd);
void input_close(struct input *input);

/* The first bytes, unpacked, without consuming them; fewer only if that is all there is. */
const char *input_peek(struct input *input, size_t wanted, size_t *size);
/* The next bytes, however many are at hand; none at the end. They last until the next call. */
const char *input_take(struct input *input, size_t *size);
/* All that is left, up to `limit` bytes. */
const char *input_rest(struct input *input, size_t limit, size_t *size);

/* The next line that is not blank, without a byte order mark, its line end or blanks at its end.
 * It may be changed, and lasts until the next call. NULL at the end, or after a failure. */
char *input_line(struct input *input, size_t *length);
/* Makes the next call give the same line again. */
void input_unread(struct input *input);
uint64_t input_line_number(const struct input *input);
/* Whether the latest line was the file's last and had no line end. */
bool input_line_is_unfinished(const struct input *input);
/* NULL unless reading or unpacking has failed. */
const char *input_failure(const struct input *input);
/* Whether the failure is for the limit on size or on growth, and not for damage. */
bool input_is_over_limit(const struct input *input);
/* So many of the bytes that were taken cost the caller nothing, and do not count as growth. */
void input_excuse(struct input *input, size_t size);
