// A history that only untyped words lead to, by a block that is larger in each round.
#include <cstdlib>
#include <cstring>
#include <unistd.h>

struct Revision {
    virtual ~Revision() = default;
    char text[4000];
};

void **store;

int main() {
    store = static_cast<void **>(calloc(1, 48));
    void **history = static_cast<void **>(calloc(1000, sizeof(void *)));
    size_t count = 0;
    for (char byte = 0;;) {
        free(store[1]);
        void **step = static_cast<void **>(calloc(1, 72 + count));
        step[2] = history;
        store[1] = step;
        for (int i = 0; i < 100; i++)
            history[count++] = new Revision();
        if (write(1, "ready\n", 6) <= 0 || read(0, &byte, 1) <= 0)
            return 0;
    }
}
