#include "scan/naming/images.h"

#include "base/text.h"
#include "remote/remote_memory.h"
#include "snapshot/demangle.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { HEAD_BYTES = 4096 };

static void read_segments(struct image *image, Elf *head) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(head, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && !image->end)
            image->module.bias = image->start - (segment.p_vaddr - segment.p_offset);
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_W && !image->data_start)
            image->data_start = image->module.bias + segment.p_vaddr;
        if (segment.p_type == PT_LOAD)
            image->end = image->module.bias + segment.p_vaddr + segment.p_memsz;
        else if (segment.p_type == PT_DYNAMIC)
            image->dynamic = image->module.bias + segment.p_vaddr;
        else if (segment.p_type == PT_TLS)
            image->tls_bytes = segment.p_memsz;
    }
}

/* One with no build-id is known by its first page, which has the sizes of all its parts. */
static void find_file_of_core(struct image *image, const char head[HEAD_BYTES]) {
    const char *const roots[] = {image->search->sysroot, ""};
    debug_search_module(image->search, &image->module, &image->file);
    for (size_t i = !*roots; i < COUNT_OF(roots) && !image->module.build_id && !image->file.image;
         i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s%s", roots[i], image->module.path);
        if (elf_file_open(&image->file, AT_FDCWD, path) &&
            (image->file.size < HEAD_BYTES || memcmp(image->file.image, head, HEAD_BYTES) != 0))
            elf_file_close(&image->file);
    }
}

/* Its headers are taken from memory, since the file at its path may be another build by now. */
static void add_image(struct images *images, const struct remote_memory *memory,
                      const struct debug_search *search, const struct mapping *first) {
    _Alignas(8) char bytes[HEAD_BYTES];
    if (!remote_memory_read(memory, first->start, bytes, sizeof bytes))
        return;
    struct elf_file head = {.image = bytes, .size = sizeof bytes};
    struct image image = {.start = first->start, .search = search};
    Elf *elf = elf_file_parse(&head);
    read_segments(&image, elf);
    elf_end(elf);
    if (image.end <= image.start)
        return;
    const struct image *outer = images_find(images, image.start);
    if (outer)
        image.outer = 1 + (size_t)(outer - images->list.items);
    char build_id[BUILD_ID_TEXT_BYTES];
    elf_file_build_id(&head, build_id);
    image.module.path = snapshot_intern(images->names, first->path);
    if (*build_id)
        image.module.build_id = snapshot_intern(images->names, build_id);
    if (memory->remote->dump)
        find_file_of_core(&image, bytes);
    else
        elf_file_open_mapped(&image.file, memory->remote->proc_fd, first, build_id);
    VEC_PUSH(images->list, image);
}

static bool next_dwarf(void *context, size_t number, struct dwarf_index **dwarf) {
    struct images *images = context;
    if (number < images->list.count)
        *dwarf = image_dwarf(&images->list.items[number]);
    return number < images->list.count;
}

struct debug_search images_search_for(const struct remote *remote,
                                      const struct debug_search *chosen) {
    struct debug_search search = {.skips_glibc_lines = true};
    if (chosen)
        search = *chosen;
    if (*remote->root && !search.sysroot)
        search.sysroot = remote->root;
    return search;
}

struct images *images_open(const struct remote *remote, const struct pointer_map *memory,
                           const struct debug_search *search) {
    struct images *images = must_calloc(1, sizeof *images);
    *images = (struct images){
        .memory = memory, .types = types_new(next_dwarf, images), .names = snapshot_new()};
    struct remote_memory heads = remote_memory_open(remote, 0);
    struct maps maps = maps_open(remote->maps_fd);
    struct mapping first = {0};
    for (struct mapping mapping; maps_next(&maps, &mapping);) {
        /* The kernel leaves the gap between the loader's segments free for other modules. */
        const struct image *known = images_find(images, mapping.start);
        if (*mapping.path != '/' || (known && text_same(known->module.path, mapping.path)))
            continue;
        /* A small file's first page may be mapped once for each segment. */
        if (!mapping.offset && (mapping.inode != first.inode || mapping.start != first.end ||
                                first.end - first.start > (uint64_t)getpagesize()))
            first = mapping;
        first.path = mapping.path;
        if (mapping.is_executable && mapping.inode == first.inode)
            add_image(images, &heads, search, &first);
    }
    maps_close(&maps);
    remote_memory_close(&heads);
    return images;
}

void images_close(struct images *images) {
    if (!images)
        return;
    types_free(images->types);
    VEC_EACH (image, images->list) {
        dwarf_cfi_end(image->unwind_table);
        resolver_free(image->resolver);
        elf_file_close(&image->file);
    }
    VEC_FREE(images->list);
    snapshot_free(images->names);
    free(images);
}

struct image *images_find(const struct images *images, uint64_t address) {
    struct image *image = images->list.items;
    for (size_t left = images->list.count; left > 1; left -= left / 2)
        image += image[left / 2].start <= address ? left / 2 : 0;
    if (image && address >= image->end && image->outer)
        image = &images->list.items[image->outer - 1];
    return image && image->start <= address && address < image->end ? image : NULL;
}

static bool is_image_of(const struct image *image, const struct module *module) {
    if (module->build_id)
        return text_same(module->build_id, image->module.build_id);
    return text_same(module->path, image->module.path);
}

struct image *images_find_module(const struct images *images, const struct module *module) {
    VEC_EACH (image, images->list)
        if (module && is_image_of(image, module))
            return image;
    return NULL;
}

struct resolver *image_resolver(struct image *image) {
    if (!image->resolver)
        image->resolver = resolver_new(&image->module, &image->file, image->search);
    return image->resolver;
}

struct dwarf_index *image_dwarf(struct image *image) {
    if (!image)
        return NULL;
    return resolver_dwarf(image_resolver(image));
}

Dwarf_CFI *image_unwind_table(struct image *image) {
    if (!image)
        return NULL;
    if (!image->unwind_table)
        image->unwind_table = dwarf_getcfi_elf(resolver_elf(image_resolver(image)));
    return image->unwind_table;
}

const char *images_find_in_file(const struct images *images, uint64_t address, size_t *left) {
    struct image *image = images_find(images, address);
    if (!image)
        return NULL;
    Elf *elf = resolver_elf(image_resolver(image));
    GElf_Phdr segment;
    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t offset = address - image->module.bias - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && offset < segment.p_filesz &&
            segment.p_offset < image->file.size &&
            segment.p_filesz <= image->file.size - segment.p_offset) {
            *left = segment.p_filesz - offset;
            return image->file.image + segment.p_offset + offset;
        }
    }
    return NULL;
}

uint64_t images_read_word(const struct images *images, uint64_t address) {
    uint64_t word = pointer_map_read(images->memory, address);
    if (word)
        return word;
    size_t left;
    const char *bytes = images_find_in_file(images, address, &left);
    if (bytes && left >= sizeof word)
        memcpy(&word, bytes, sizeof word);
    return word;
}

/* A string in a module's file, or NULL. */
static const char *images_read_text(const struct images *images, uint64_t address) {
    size_t left;
    const char *text = images_find_in_file(images, address, &left);
    return text && memchr(text, 0, left) ? text : NULL;
}

/* Where the C++ ABI puts things, from the address that an object's vtable pointer has. */
enum { VTABLE_OFFSET_TO_TOP = -16, VTABLE_TYPE_INFO = -8 };

/* Appends the symbol of the class's name, if the table has one. A stripped file still has that
 * name, for dynamic_cast. */
static void add_type_info_symbol(struct buffer *out, const struct images *images, uint64_t table) {
    enum { TYPE_INFO_NAME = 8 }; /* after the type_info's own vtable pointer */
    uint64_t info = images_read_word(images, table + VTABLE_TYPE_INFO);
    if (!info || !images_find(images, images_read_word(images, info)))
        return;
    const char *stored = images_read_text(images, images_read_word(images, info + TYPE_INFO_NAME));
    if (stored && strchr("123456789NSZ*", *stored))
        buffer_printf(out, "_ZTS%s", stored + (*stored == '*'));
}

char *images_class_name(const struct images *images, uint64_t table) {
    static const char *const prefixes[] = {"vtable for ", "typeinfo name for "};
    struct image *image = images_find(images, table);
    if (!image ||
        images_read_word(images, table + VTABLE_OFFSET_TO_TOP)) /* a second base's table */
        return NULL;
    const char *symbol = symbol_table_find(resolver_variables(image_resolver(image)),
                                           table + VTABLE_TYPE_INFO - image->module.bias);
    struct buffer mangled = {0};
    if (!symbol) {
        add_type_info_symbol(&mangled, images, table);
        symbol = buffer_text(&mangled);
    }
    char *name = demangle_on_large_stack(symbol);
    VEC_FREE(mangled);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts(name, prefixes[i]))
            return memmove(name, name + strlen(prefixes[i]),
                           strlen(name + strlen(prefixes[i])) + 1);
    free(name);
    return NULL;
}
