/* An early return misses ubrk_close. All blocks are made a dozen frames deep in ICU. */
#include <unicode/ubrk.h>
#include <unicode/ustring.h>
#include <unistd.h>

__attribute__((noinline)) static int count_words(const char *text) {
    UErrorCode status = U_ZERO_ERROR;
    UChar wide[128];
    u_uastrcpy(wide, text);
    UBreakIterator *words = ubrk_open(UBRK_WORD, "en_US", wide, -1, &status);
    if (!wide[0])
        return 0;
    int count = 0;
    while (ubrk_next(words) != UBRK_DONE)
        count++;
    ubrk_close(words);
    return count;
}

int main(void) {
    for (long request = 0;; request++) {
        count_words(request % 4 ? "the quick brown fox" : "");
        usleep(2000);
    }
}
