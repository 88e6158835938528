// Small programs that end soon after they lose a block, while stale pointers to it are still about.
// It builds as C too. The first argument picks what is lost; with a second, main calls exit.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __cplusplus
#include <string>
#endif

#define OWN_FRAME __attribute__((noinline))

// NOLINTBEGIN(clang-analyzer-unix.Malloc, clang-analyzer-cplusplus.NewDeleteLeaks): it is meant to
// leak
OWN_FRAME static void print_and_lose(const char *word) {
    char *text = (char *)malloc(40);
    snprintf(text, 40, "hello %s", word);
    puts(text);
}

OWN_FRAME static void lose_a_pair(const char *word) {
#ifdef __cplusplus
    puts((new std::string(999, *word))->c_str());
#else
    char **volatile pair = (char **)calloc(2, sizeof *pair);
    puts(pair[1] = strdup(word));
#endif
}

int main(int argc, char **argv) {
    char *volatile own = NULL; // lost if main returns, and still held if it calls exit
    if (*argv[1] == 'p')
        print_and_lose(argv[1]);
    else if (*argv[1] == 'l')
        lose_a_pair(argv[1]);
    else
        own = strdup(argv[1]);
    if (argc > 2)
        exit(0);
    return own && !*own;
}
// NOLINTEND(clang-analyzer-unix.Malloc, clang-analyzer-cplusplus.NewDeleteLeaks)
