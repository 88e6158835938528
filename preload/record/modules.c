#include "preload/record/modules.h"

#include "preload/loader/segments.h"

enum { SLOTS = 1 << 13, PROBES = 32, EMPTY = 0, UNLOADED = 1 };

static _Atomic uintptr_t announced[SLOTS]; /* link_map addresses */

static _Atomic uintptr_t *slot_for(const void *map, unsigned probe) {
    return &announced[(((uintptr_t)map * 0x9e3779b97f4a7c15ULL >> 40) + probe) % SLOTS];
}

static _Atomic uintptr_t *find(const void *map) {
    for (unsigned probe = 0; probe < PROBES && *slot_for(map, probe) != EMPTY; probe++)
        if (*slot_for(map, probe) == (uintptr_t)map)
            return slot_for(map, probe);
    return NULL;
}

static void remember(const void *map) {
    for (unsigned probe = 0; probe < PROBES; probe++) {
        uintptr_t seen = *slot_for(map, probe);
        if (seen <= UNLOADED &&
            atomic_compare_exchange_strong(slot_for(map, probe), &seen, (uintptr_t)map))
            return;
        if (seen == (uintptr_t)map)
            return;
    }
}

static void copy_build_id(struct module_record *record, const char *notes, size_t bytes,
                          size_t align) {
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= bytes;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t value = (at + sizeof *note + note->n_namesz + align - 1) & -align;
        if (value + note->n_descsz > bytes)
            return;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4) &&
            note->n_descsz <= BUILD_ID_MAX_BYTES) {
            record->build_id_bytes = note->n_descsz;
            memcpy(record->build_id, notes + value, note->n_descsz);
        }
        at = (value + note->n_descsz + align - 1) & -align;
    }
}

/* The headers are trusted only where they describe the mapping that they were found in. */
static void find_build_id_by(struct module_record *record, const ElfW(Phdr) * segments,
                             size_t count) {
    for (const ElfW(Phdr) *note = segments; note < segments + count; note++)
        for (const ElfW(Phdr) *load = segments; note->p_type == PT_NOTE && load < segments + count;
             load++)
            if (load->p_type == PT_LOAD && load->p_flags & PF_R && note->p_vaddr >= load->p_vaddr &&
                note->p_vaddr + note->p_filesz <= load->p_vaddr + load->p_filesz)
                copy_build_id(record, (const char *)(record->bias + note->p_vaddr), note->p_filesz,
                              note->p_align == 8 ? 8 : 4);
}

static void cover_segments(struct module_record *record, const ElfW(Phdr) * segments,
                           size_t count) {
    for (const ElfW(Phdr) *load = segments; load < segments + count; load++) {
        if (load->p_type != PT_LOAD)
            continue;
        uint64_t start = record->bias + load->p_vaddr, end = start + load->p_memsz;
        if (start < record_value(record->head))
            record->head = record_head(RECORD_MODULE, start);
        if (end > record->end)
            record->end = end;
    }
}

/* Adds its build-id, and its whole range, of which `module` may be only one segment. */
static void read_headers(struct module_record *record, const struct loaded_object *module) {
    struct dl_phdr_info headers;
    if (!segments_of(module, &headers))
        return;
    find_build_id_by(record, headers.dlpi_phdr, headers.dlpi_phnum);
    cover_segments(record, headers.dlpi_phdr, headers.dlpi_phnum);
}

static int64_t announce(struct recorder *recorder, const struct loaded_object *module,
                        enum module_role role) {
    union {
        struct module_record record;
        uint64_t words[sizeof(struct module_record) / 8];
    } message = {.record = {.head = record_head(RECORD_MODULE, module->start),
                            .end = module->end,
                            .bias = module->map->l_addr,
                            .role = role}};
    read_headers(&message.record, module);
    if (role >= MODULE_PROGRAM) {
        recorder_send(recorder, message.words, sizeof message / 8);
        return 0;
    }
    int64_t answer = recorder_ask(recorder, message.words, sizeof message / 8);
    if (!recorder->is_disconnected)
        remember(module->map);
    return answer;
}

struct code_range modules_announce(struct recorder *recorder, uintptr_t address) {
    struct loaded_object found;
    if (!libc_find_object((void *)address, &found))
        return (struct code_range){0};
    struct code_range range = {found.start, found.end - found.start};
    if (UNLIKELY(!find(found.map)))
        announce(recorder, &found, code_range_holds(range, &shim) ? MODULE_SHIM : MODULE_ORDINARY);
    return range;
}

int64_t modules_ask_for_plan(struct recorder *recorder, const void *address,
                             enum module_role role) {
    struct loaded_object found;
    if (!libc_find_object(address, &found))
        return 0;
    return announce(recorder, &found, role);
}

void modules_note_load(const void *address) {
    struct loaded_object found;
    if (shim.phase != SHIM_TRACING || !libc_find_object(address, &found))
        return;
    struct module_record range = {.head = record_head(RECORD_MODULE, found.start),
                                  .end = found.end,
                                  .bias = found.map->l_addr};
    read_headers(&range, &found);
    uint64_t words[] = {record_head(RECORD_LIBRARY, (uintptr_t)found.map), record_value(range.head),
                        range.end};
    struct recorder *recorder = recorder_enter();
    if (recorder) {
        recorder_send(recorder, words, 3);
        recorder_leave(recorder);
    }
}

void modules_note_loader_free(void *block) {
    if (!find(block))
        return;
    for (_Atomic uintptr_t *slot; (slot = find(block));)
        *slot = UNLOADED;
    unwind_forget_rules();
    if (*shim.generation) /* else a fork is yet to be noticed */
        shim_new_generation();
}

void modules_forget_all(void) {
    for (size_t i = 0; i < SLOTS; i++)
        if (announced[i] != EMPTY)
            announced[i] = EMPTY;
}
