#include "preload/libc/libc.h"

#include "preload/loader/dynamic.h"
#include "preload/unwind/frames.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

const struct libc_facts libc_facts = {
    .mismatch = "this program is not built on musl; for glibc, preload libmtrace.so",
    .lacks_unwind_tables = true,
    .descriptor_words = 22};

/* The loader gives malloc what is left of a module's last page, and no scan reads the shim's pages.
 * So this, which the linker puts last, leaves nothing. */
__attribute__((common, aligned(LARGEST_PAGE_BYTES))) char libc_last_page[LARGEST_PAGE_BYTES];

void libc_note_loader_free(void) {
}

/* The child keeps its parent's list, and only a mutex's owner may unlock it. */
void libc_forget_inherited_mutex(pthread_mutex_t *mutex) {
    enum { OWNER_FIELD = 1 };
    ((volatile int *)mutex)[OWNER_FIELD] = (int)syscall(SYS_gettid);
    pthread_mutex_unlock(mutex);
}

bool libc_has_second_namespace(void) {
    return false;
}

const char *libc_definer_of(void *address) {
    struct loaded_object module;
    struct dynamic_tables tables;
    if (!libc_find_object(address, &module) || !dynamic_tables_at(address, &tables))
        return NULL;
    for (size_t i = dynamic_symbol_count(&tables); i--;)
        if (tables.symbols[i].st_shndx != SHN_UNDEF &&
            tables.bias + tables.symbols[i].st_value == (uintptr_t)address)
            return module.map->l_name;
    return NULL;
}

const char *libc_error_text(int error) {
    return strerror(error);
}

/* musl has set up its own before any other code runs. */
char **libc_initial_arguments(void) {
    return &program_invocation_name;
}

char **libc_initial_environment(void) {
    static char *none[] = {NULL};
    return environ ? environ : none;
}

uintptr_t libc_first_stack_top(void) {
    static _Atomic uintptr_t top; /* every thread finds the same */
    if (!top)
        top = getauxval(AT_RANDOM) & -sizeof(uintptr_t);
    return top;
}

bool libc_heap_may_be_in_use(void) {
    return true;
}
