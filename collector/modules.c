#include "collector/modules.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/stable_array.h"
#include "base/text.h"
#include "collector/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static struct stable_array known;
static struct index known_by_path;
static VEC(struct loaded_module) loaded; /* by address */
static VEC(struct elf_file) held;

const struct known_module *modules_at(uint32_t module) {
    return stable_array_at(&known, module - 1, sizeof(struct known_module));
}

static size_t first_ending_after(uint64_t address) {
    size_t low = 0, high = loaded.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (loaded.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct loaded_module *modules_find(uint64_t address) {
    size_t at = first_ending_after(address);
    return at < loaded.count && loaded.items[at].start <= address ? &loaded.items[at] : NULL;
}

void modules_hold_all(void) {
    struct maps maps = maps_open(process.maps_fd);
    struct elf_file file;
    for (struct mapping mapping; maps_next(&maps, &mapping);)
        if (mapping.is_executable && !mapping.is_deleted && *mapping.path == '/' &&
            elf_file_open(&file, AT_FDCWD, mapping.path))
            VEC_PUSH(held, file);
    maps_close(&maps);
}

static bool is_same_file(const struct elf_file *file, const struct mapping *mapping,
                         const char *build_id) {
    return *build_id ? elf_file_has_build_id(file, build_id) : file->inode == mapping->inode;
}

static struct elf_file open_mapped_file(const struct mapping *mapping, const char *build_id) {
    struct elf_file file = {0};
    VEC_EACH (candidate, held) {
        if (candidate->inode == mapping->inode && is_same_file(candidate, mapping, build_id)) {
            file = *candidate;
            *candidate = held.items[--held.count];
            return file;
        }
    }
    char direct[64], rooted[PATH_MAX + 8];
    snprintf(direct, sizeof direct, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    snprintf(rooted, sizeof rooted, "root%s", mapping->path);
    const char *const ways[] = {mapping->path, direct, rooted, "exe"};
    for (size_t i = 0; i < COUNT_OF(ways) && *mapping->path == '/'; i++) {
        if (elf_file_open(&file, process.proc_fd, ways[i]) &&
            is_same_file(&file, mapping, build_id))
            break;
        elf_file_close(&file);
    }
    return file;
}

/* With no build-id, only its date shows that a file was rebuilt in place. */
static bool is_unchanged(const struct elf_file *file, const struct mapping *mapping) {
    struct stat status;
    return file->inode == mapping->inode &&
           (stat(mapping->path, &status) || status.st_ino != file->inode ||
            file_modified_ns(&status) == file->modified_ns);
}

static uint32_t module_for(const struct mapping *mapping, const char *build_id, uint64_t bias) {
    uint64_t hash = hash_text(mapping->path);
    INDEX_EACH (id, &known_by_path, hash) {
        const struct known_module *old = modules_at(id);
        if (!strcmp(old->module.path, mapping->path) &&
            (*build_id ? text_same(old->module.build_id, build_id)
                       : is_unchanged(&old->file, mapping)))
            return id;
    }
    struct known_module *added = stable_array_add(&known, sizeof *added);
    added->module =
        (struct module){must_strdup(mapping->path), *build_id ? must_strdup(build_id) : NULL, bias};
    added->file = open_mapped_file(mapping, build_id);
    if (added->file.image)
        elf_file_pin(&added->file);
    index_add(&known_by_path, hash, known.count);
    return known.count;
}

void modules_load(const struct module_record *record) {
    struct loaded_module module = {record_value(record->head), record->end, record->bias, 0,
                                   record->role};
    if (module.start >= module.end || record->build_id_bytes > BUILD_ID_MAX_BYTES)
        return;
    char build_id[BUILD_ID_TEXT_BYTES];
    build_id_to_text(record->build_id, record->build_id_bytes, build_id);
    struct maps maps = maps_open(process.maps_fd);
    struct mapping mapping;
    bool found;
    /* Programs move their code onto huge pages, which leaves the first mappings with no name. */
    while ((found = maps_next(&maps, &mapping)) && mapping.start < module.end &&
           (mapping.end <= module.start || !*mapping.path))
        continue;
    if (!found || mapping.start >= module.end)
        mapping = (struct mapping){.path = "???"};
    module.module = module_for(&mapping, build_id, module.bias);
    maps_close(&maps);

    size_t first = first_ending_after(module.start), end = first;
    while (end < loaded.count && loaded.items[end].start < module.end)
        end++;
    VEC_RESERVE(loaded, loaded.count + 1);
    memmove(loaded.items + first + 1, loaded.items + end, (loaded.count - end) * sizeof module);
    loaded.items[first] = module;
    loaded.count = loaded.count + 1 - (end - first);
}
