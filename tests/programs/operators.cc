// Every operator new and delete, and names that C does not have.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#define OWN_FRAME __attribute__((noinline))

template <typename T> static T *keep(T *block) {
    asm volatile("" : "+r"(block) : : "memory");
    return block;
}

#ifdef OWN_OPERATORS
static int own_calls;
OWN_FRAME void *operator new(std::size_t size) {
    own_calls++;
    return keep(static_cast<char *>(std::malloc(size + 16))) + 16;
}
OWN_FRAME void operator delete(void *block) noexcept {
    std::free(static_cast<char *>(block) - 16);
}
#endif

OWN_FRAME static void all_forms() {
    const std::align_val_t align{256};
    keep(operator new(1));
    keep(operator new[](10));
    keep(operator new(100, std::nothrow));
    keep(operator new[](1000, std::nothrow));
#ifndef OWN_OPERATORS
    keep(operator new(10000, align));
    keep(operator new[](100000, align));
    keep(operator new(1000000, align, std::nothrow));
    keep(operator new[](10000000, align, std::nothrow));
    keep(operator new(0));
#endif
    operator delete(keep(operator new(8)));
    operator delete[](keep(operator new[](8)));
    operator delete(keep(operator new(8)), 8);
    operator delete[](keep(operator new[](8)), 8);
    operator delete(keep(operator new(8)), std::nothrow);
    operator delete[](keep(operator new[](8)), std::nothrow);
    operator delete(keep(operator new(8, align)), align);
    operator delete[](keep(operator new[](8, align)), align);
    operator delete(keep(operator new(8, align)), 8, align);
    operator delete[](keep(operator new[](8, align)), 8, align);
    operator delete(keep(operator new(8, align)), align, std::nothrow);
    operator delete[](keep(operator new[](8, align)), align, std::nothrow);
}

static void *reserve;

OWN_FRAME static void run_out_of_memory() {
    volatile std::size_t huge = static_cast<std::size_t>(1) << 62;
    reserve = keep(std::malloc(555));
    std::set_new_handler([] {
        std::free(reserve);
        throw std::bad_alloc();
    });
    try {
        keep(operator new(huge));
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
    std::set_new_handler(nullptr);
    std::puts(keep(operator new(huge, std::nothrow)) ? "block" : "null");
    keep(operator new(333));
}

OWN_FRAME static void throw_from(int depth) {
    keep(operator new(7));
    if (!depth)
        throw std::exception();
    throw_from(depth - 1);
    keep(&depth);
}

namespace shop {
template <typename T> struct Basket {
    OWN_FRAME void fill(int count) {
        auto add = [count]() OWN_FRAME { keep(new T[count]); };
        add();
        keep(this);
    }
};
} // namespace shop

extern "C" void plugin_entry() {
    all_forms();
#ifdef OWN_OPERATORS
    std::printf("%d\n", own_calls);
#else
    if (!std::getenv("SKIP_BAD_ALLOC"))
        run_out_of_memory();
#endif
    for (int depth = 0; depth < 4; depth++) {
        try {
            throw_from(depth);
        } catch (const std::exception &) {
            shop::Basket<long>().fill(3);
        }
    }
}

int main() {
    plugin_entry();
}
