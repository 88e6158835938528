// 24 threads serve one spike at the same time. The small blocks of intern pin the freed results,
// so fewer arenas would not help.
#include <malloc.h>
#include <mutex>
#include <pthread.h>
#include <random>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>
struct Term {
    char key[72];
};
static std::mutex m;
static std::vector<Term *> dictionary;
static std::string cure;
static pthread_barrier_t backend;
__attribute__((noinline)) void intern() {
    std::lock_guard<std::mutex> l(m);
    static Term *slab = (Term *)malloc(100000 * sizeof(Term));
    dictionary.push_back(cure.find("apart") != cure.npos ? new (&slab[dictionary.size()]) Term()
                                                         : new Term());
}
__attribute__((noinline)) void query(std::mt19937 &r) {
    std::vector<std::string> hits;
    for (int i = 0; i < 20000; i++) {
        hits.emplace_back(100 + r() % 800, 'x');
        if (i % 6 == 0)
            intern();
    }
    pthread_barrier_wait(&backend); // all wait for one slow backend
}
int main(int c, char **v) {
    cure = c > 1 ? v[1] : "";
    dictionary.reserve(100000);
    pthread_barrier_init(&backend, 0, 24);
    std::vector<std::thread> ts;
    for (int t = 0; t < 24; t++)
        ts.emplace_back([t] {
            std::mt19937 r(t);
            sleep(2);
            query(r);
            for (;;)
                pause();
        });
    for (;;) {
        sleep(1);
        if (cure.find("trim") != cure.npos)
            malloc_trim(0);
    }
}
