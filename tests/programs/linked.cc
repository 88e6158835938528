// Blocks of known sizes from whichever allocator it is linked with. Its first argument is a mode.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define OWN_FRAME __attribute__((noinline))

struct alignas(256) Wide {
    char bytes[512];
};

void *volatile kept[5000];
static std::atomic<void *> slots[256];
static std::atomic<bool> is_over;
static char *volatile reserve;

static void await_test() {
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
}

// 1,000 times 100 + 200 + 3,000 + 64 + 40 + 512 bytes.
OWN_FRAME static void keep_blocks() {
    static void *volatile more[1000];
    for (int i = 0; i < 1000; i++) {
        kept[i] = std::malloc(100);
        kept[1000 + i] = std::calloc(10, 20);
        kept[2000 + i] = std::realloc(std::realloc(std::malloc(10), 12), 3000);
        if (posix_memalign(const_cast<void **>(&kept[3000 + i]), 64, 64))
            std::abort();
        kept[4000 + i] = new char[40];
        more[i] = new Wide;
        delete static_cast<Wide *volatile>(new Wide);
        delete static_cast<long *volatile>(new (std::nothrow) long);
    }
    (void)more;
}

OWN_FRAME static void lose_blocks() {
    for (int i = 0; i < 100; i++)
        reserve = static_cast<char *>(std::calloc(1, 7000));
    reserve = nullptr;
}

OWN_FRAME static void allocate_in_handler() {
    void *block;
    if (!posix_memalign(&block, 64, 640))
        std::free(block);
}

OWN_FRAME static void fail_and_recover() {
    reserve = new char[777];
    std::set_new_handler([] {
        delete[] reserve;
        allocate_in_handler();
        std::set_new_handler(nullptr);
    });
    try {
        volatile size_t huge = size_t{1} << 62;
        reserve = new char[huge];
        std::abort();
    } catch (const std::bad_alloc &) {
        reserve = new char[55];
    }
}

OWN_FRAME static void trade(unsigned seed, long rounds) {
    while (rounds-- && !is_over) {
        seed = seed * 1103515245 + 12345;
        void *block = std::realloc(std::malloc(seed >> 24), 300);
        std::free(slots[seed >> 8 & 255].exchange(block));
        delete[] static_cast<char *volatile>(new char[seed >> 20]);
    }
}

int main(int, char **argv) {
    std::string mode = argv[1];
    std::vector<std::thread> threads;
    for (unsigned i = 0; i < 8 && (mode == "trades" || mode == "runs"); i++)
        threads.emplace_back(trade, i, mode == "runs" ? -1 : 50000);
    if (mode == "runs" || mode == "waits")
        await_test();
    is_over = mode == "runs";
    for (auto &thread : threads)
        thread.join();
    lose_blocks();
    keep_blocks();
    if (mode == "throws")
        fail_and_recover();
    if (mode == "forks" && fork())
        wait(nullptr);
    if (mode == "waits")
        await_test();
}
