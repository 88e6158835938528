// With LIBRARY, a library whose objects point back to their owners and are made many frames deep.
// Without, a program that loses a hundred in each round.
#include <cstdlib>
#include <unistd.h>

void *open_reader();

#ifdef LIBRARY
template <int DEPTH> __attribute__((noinline)) void *make_a_part_of_the_reader(void *owner) {
    return make_a_part_of_the_reader<DEPTH - 1>(owner);
}

template <> __attribute__((noinline)) void *make_a_part_of_the_reader<0>(void *owner) {
    void **part = static_cast<void **>(calloc(1, 4000));
    *part = owner;
    return part;
}

void *open_reader() {
    void **reader = static_cast<void **>(calloc(1, 40));
    *reader = make_a_part_of_the_reader<12>(reader);
    return reader;
}
#else
int main() {
    for (char byte = 0; write(1, "ready\n", 6) > 0 && read(0, &byte, 1) > 0;)
        for (int i = 0; i < 100; i++)
            open_reader(); // the leak
}
#endif
