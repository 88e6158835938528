#include "collector/process/module_files.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/stable_array.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct module_files {
    struct stable_array list;
    struct index by_path;
    VEC(struct elf_file) held; /* not yet in the list */
    bool is_outside;
};

struct module_files *module_files_new(bool is_outside) {
    struct module_files *files = must_calloc(1, sizeof *files);
    files->is_outside = is_outside;
    return files;
}

void module_files_free(struct module_files *files) {
    for (uint32_t id = 0; id < files->list.count; id++) {
        struct module_file *known = stable_array_at(&files->list, id, sizeof *known);
        free((char *)known->module.path);
        free((char *)known->module.build_id);
        free((void *)known->confined_to);
        elf_file_close(&known->file);
    }
    VEC_EACH (file, files->held)
        elf_file_close(file);
    VEC_FREE(files->held);
    stable_array_release(&files->list);
    index_release(&files->by_path);
    free(files);
}

const struct module_file *module_files_at(const struct module_files *files, uint32_t number) {
    return stable_array_at(&files->list, number - 1, sizeof(struct module_file));
}

void module_files_hold_all(struct module_files *files, const struct remote *remote) {
    struct maps maps = maps_open(remote->maps_fd);
    struct elf_file file;
    for (struct mapping mapping; maps_next(&maps, &mapping);)
        if (mapping.is_executable && !mapping.is_deleted &&
            elf_file_open_mapped(&file, remote->proc_fd, &mapping, ""))
            VEC_PUSH(files->held, file);
    maps_close(&maps);
}

static struct elf_file open_mapped_file(struct module_files *files, const struct remote *remote,
                                        const struct mapping *mapping, const char *build_id) {
    struct elf_file file = {0};
    VEC_EACH (candidate, files->held) {
        if (candidate->inode == mapping->inode &&
            elf_file_is_mapped(candidate, mapping, build_id)) {
            file = *candidate;
            *candidate = files->held.items[--files->held.count];
            return file;
        }
    }
    elf_file_open_mapped(&file, remote->proc_fd, mapping, build_id);
    return file;
}

/* With no build-id, only its date shows that a file was rebuilt in place. */
static bool is_unchanged(const struct elf_file *file, const struct mapping *mapping) {
    struct stat status;
    return file->inode == mapping->inode &&
           (stat(mapping->path, &status) || status.st_ino != file->inode ||
            file_modified_ns(&status) == file->modified_ns);
}

/* The process may have changed its user since it started us. */
static const struct rights *rights_to_parse(const struct module_files *files,
                                            const struct remote *remote,
                                            const struct elf_file *file) {
    if (!files->is_outside && rights_of_user(file->owner, 0).is_as_ours)
        return NULL;
    struct rights theirs = rights_of_process(remote->proc_fd);
    if (!files->is_outside && theirs.is_as_ours)
        return NULL;
    return memcpy(must_calloc(1, sizeof theirs), &theirs, sizeof theirs);
}

static bool is_same_file(const struct module_file *known, const struct mapping *mapping,
                         const char *build_id) {
    if (strcmp(known->module.path, mapping->path) != 0)
        return false;
    if (*build_id)
        return text_same(known->module.build_id, build_id);
    return is_unchanged(&known->file, mapping);
}

static uint32_t find_or_add(struct module_files *files, const struct remote *remote,
                            const struct mapping *mapping, const char *build_id, uint64_t bias) {
    uint64_t hash = hash_text(mapping->path);
    INDEX_EACH (id, &files->by_path, hash)
        if (is_same_file(module_files_at(files, id), mapping, build_id))
            return id;
    struct module_file *added = stable_array_add(&files->list, sizeof *added);
    added->module = (struct module){.path = must_strdup(mapping->path), .bias = bias};
    if (*build_id)
        added->module.build_id = must_strdup(build_id);
    added->file = open_mapped_file(files, remote, mapping, build_id);
    added->confined_to = rights_to_parse(files, remote, &added->file);
    if (added->file.image)
        elf_file_pin(&added->file);
    index_add(&files->by_path, hash, files->list.count);
    return files->list.count;
}

/* Programs move their code onto huge pages, which leaves the first mappings with no name. */
static bool find_named_mapping(struct maps *maps, const struct module_record *record,
                               struct mapping *mapping) {
    while (maps_next(maps, mapping) && mapping->start < record->end)
        if (mapping->end > record_value(record->head) && *mapping->path)
            return true;
    return false;
}

uint32_t module_files_identify(struct module_files *files, const struct remote *remote,
                               const struct module_record *record) {
    char build_id[BUILD_ID_TEXT_BYTES];
    build_id_to_text(record->build_id, record->build_id_bytes, build_id);
    struct maps maps = maps_open(remote->maps_fd);
    struct mapping mapping;
    if (!find_named_mapping(&maps, record, &mapping))
        mapping = (struct mapping){.path = "???"};
    uint32_t number = find_or_add(files, remote, &mapping, build_id, record->bias);
    maps_close(&maps);
    return number;
}
