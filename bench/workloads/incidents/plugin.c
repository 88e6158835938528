/* A library that fills 4 MiB of its own variables when it is loaded. */
#include <string.h>

char table[4 << 20];

__attribute__((constructor)) static void fill(void) {
    memset(table, 1, sizeof table);
}
