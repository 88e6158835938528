// fragments trim|pin: 16 threads leave 325 MB of slack. With pin, the blocks of record_stat keep
// it resident.
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <mutex>
#include <thread>
#include <unistd.h>
#include <vector>
#define NI __attribute__((noinline))
std::mutex mu;
std::vector<void *> keep;
bool pin;
volatile sig_atomic_t trim;
NI void *read_chunk() {
    void *p = malloc(1000);
    memset(p, 1, 1000);
    asm volatile("" ::"r"(p) : "memory");
    return p;
}
NI void record_stat() {
    void *p = malloc(48);
    memset(p, 1, 48);
    keep.push_back(p);
}
void work() {
    sleep(2);
    {
        std::lock_guard<std::mutex> g(mu);
        std::vector<void *> v;
        v.reserve(20000);
        for (int i = 0; i < 20000; i++) {
            v.push_back(read_chunk());
            if (pin && i % 6 == 0)
                record_stat();
        }
        record_stat();
        for (void *p : v)
            free(p);
    }
    for (;;)
        pause();
}
int main(int, char **v) {
    pin = !strcmp(v[1], "pin");
    keep.reserve(100000);
    signal(SIGUSR2, [](int) { trim = 1; });
    std::vector<std::thread> t;
    for (int i = 0; i < 16; i++)
        t.emplace_back(work);
    for (;;) {
        usleep(100000);
        if (trim) {
            trim = 0;
            malloc_trim(0);
        }
    }
}
