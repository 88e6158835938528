/* The input is every part of the table at once, in a file whose module data leads to it. */
#include "symbols/go_table.h"

#include "base/alloc.h"

#include <assert.h>
#include <elf.h>
#include <stddef.h>
#include <string.h>

enum { MODULE_WORDS = 48, HEADER_BYTES = 72, PART_COUNT = 6, WORD_OF_FUNCTION_DATA = 38 };
enum { ADDRESSES_TRIED = 16 };

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[2];
    char names[16];
    uint64_t module[MODULE_WORDS];
    uint8_t table_header[HEADER_BYTES];
    uint8_t data[];
};

static void fill_headers(struct image *image, size_t bytes) {
    image->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_version = EV_CURRENT,
        .e_phoff = offsetof(struct image, segment),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
        .e_shoff = offsetof(struct image, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 2,
        .e_shstrndx = 1,
    };
    image->segment = (Elf64_Phdr){.p_type = PT_LOAD, .p_flags = PF_W, .p_filesz = bytes};
    image->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                      .sh_offset = offsetof(struct image, names),
                                      .sh_size = sizeof image->names};
    strcpy(image->names, ".go.buildinfo");
}

/* The first byte chooses the version. Each part runs from its own start to the end. */
static void fill_module(struct image *image, size_t size) {
    const uint8_t header[] = {0xf0 | (image->data[0] & 1), 0xff, 0xff, 0xff, 0, 0, 1, 8};
    memcpy(image->table_header, header, sizeof header);
    image->module[0] = offsetof(struct image, table_header);
    for (size_t part = 0; part < PART_COUNT; part++) {
        size_t start = size * part / PART_COUNT;
        image->module[1 + 3 * part] = offsetof(struct image, data) + start;
        image->module[2 + 3 * part] = (size - start) / (part == PART_COUNT - 1 ? 8 : 1);
    }
    image->module[WORD_OF_FUNCTION_DATA] = offsetof(struct image, data);
    image->module[WORD_OF_FUNCTION_DATA + 2] = offsetof(struct image, data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    struct elf_file file = {.size = sizeof(struct image) + size};
    struct image *image = must_calloc(1, file.size);
    memcpy(image->data, data, size);
    fill_headers(image, file.size);
    fill_module(image, size);
    file.image = (char *)image;
    Elf *elf = elf_file_parse(&file);
    assert(elf);
    struct go_table *table = go_table_new(&file, elf);
    for (uint64_t address = 0; table && address < ADDRESSES_TRIED; address++) {
        struct go_place places[GO_INLINE_LIMIT];
        size_t count = go_table_find(table, address * address, places);
        assert(count <= GO_INLINE_LIMIT);
        for (size_t i = 0; i < count; i++)
            assert(!places[i].function || strlen(places[i].function) < file.size);
    }
    go_table_free(table);
    elf_end(elf);
    free(image);
    return 0;
}
