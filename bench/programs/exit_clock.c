/* Preloaded, it notes in the file "exit.time" when the program calls exit. */
#include "timing.h"

#include <stdio.h>
#include <stdlib.h>

static void note_time(void) {
    FILE *file = fopen("exit.time", "w");
    fprintf(file, "%f", seconds_now());
    fclose(file);
}

__attribute__((constructor)) static void start(void) {
    atexit(note_time);
}
