#include "collector/ingest/ring_reader.h"
#include "collector/model/folding.h"
#include "protocol/order.h"

#include <string.h>

enum outcome { APPLIED, NOTICED, REJECTED };
enum { SERIAL_STEP = 1 << ENTRY_POINT_BITS };

static void forget_stacks(struct ring_reader *reader) {
    reader->stacks.count = reader->interpreted.steps.count = 0;
    interpreted_stacks_forget_last(&reader->interpreted);
    for (uint32_t id = 0; id < STACK_FIRST_ID; id++)
        VEC_PUSH(reader->stacks, (struct known_stack){.path = id});
}

struct ring_reader *ring_reader_new(struct process *process, struct model *model, struct ring *ring,
                                    uint32_t unit, uint32_t words) {
    struct ring_reader *reader = must_calloc(1, sizeof *reader);
    *reader = (struct ring_reader){.ring = ring,
                                   .unit = unit,
                                   .mask = (uint16_t)(words - 1),
                                   .model = model,
                                   .process = process,
                                   .thread = sites_add_thread(&model->heap.sites),
                                   .thread_serial = SERIAL_STEP};
    forget_stacks(reader);
    return reader;
}

static NOINLINE void undo_resize(struct ring_reader *reader) {
    if (reader->resizing.address)
        heap_reattach(&reader->model->heap, reader->resizing.address, reader->resizing.block);
    reader->resizing.address = 0;
}

void ring_reader_free(struct ring_reader *reader) {
    undo_resize(reader);
    VEC_FREE(reader->stacks);
    VEC_FREE(reader->unmapped);
    interpreted_stacks_release(&reader->interpreted);
    free(reader);
}

static COLD NOINLINE enum outcome reject(struct ring_reader *reader, const char *what) {
    process_note_corruption(reader->process, what);
    return REJECTED;
}

static INLINE uint64_t word_at(const struct ring_reader *reader, uint64_t position) {
    return ring_get(reader->ring, position & reader->mask);
}

/* Both counts only rise, so their sum changes whenever either does. */
static INLINE uint32_t site_key(const struct ring_reader *reader, const struct heap *heap,
                                uint32_t entry) {
    return reader->thread_serial + heap->sites.purges * SERIAL_STEP + entry;
}

static INLINE enum outcome allocate(struct ring_reader *reader, struct heap *heap, uint64_t address,
                                    uint64_t size, uint32_t origin) {
    uint32_t id = origin % (1U << STACK_ID_BITS);
    uint32_t entry = (origin >> STACK_ID_BITS) % SERIAL_STEP;
    if (UNLIKELY(id >= reader->stacks.count || !address ||
                 size >= (uint64_t)(FIGURE_LIMIT - heap->allocated_bytes)))
        return reject(reader, "an impossible allocation");
    struct known_stack *stack = &reader->stacks.items[id];
    if (UNLIKELY(stack->site_key != site_key(reader, heap, entry))) {
        stack->site =
            heap_site(heap, reader->thread, folding_admit(reader->model, stack->path), entry);
        stack->site_key = site_key(reader, heap, entry);
    }
    bool is_freed_next = reader->position < reader->end &&
                         word_at(reader, reader->position) == record_head(RECORD_FREE, address);
    if (is_freed_next)
        heap_alloc_and_free(heap, address, size, stack->site);
    else
        heap_alloc(heap, address, size, stack->site);
    reader->position += is_freed_next;
    reader->last_allocated = is_freed_next ? 0 : address;
    return APPLIED;
}

static INLINE enum outcome allocate_packed(struct ring_reader *reader, struct heap *heap,
                                           uint64_t address, uint64_t size_and_origin) {
    return allocate(reader, heap, address, size_and_origin >> RECORD_SIZE_SHIFT,
                    (uint32_t)size_and_origin);
}

/* The address is not enough: another thread may have freed our block, and allocated one there. */
static INLINE bool is_temporary(const struct ring_reader *reader, const struct heap *heap,
                                uint64_t address, const struct block *block) {
    return address == reader->last_allocated &&
           heap->sites.list.items[block->site].thread == reader->thread;
}

static INLINE void release(struct ring_reader *reader, struct heap *heap, uint64_t address) {
    struct block block;
    if (LIKELY(heap_detach(heap, address, &block)))
        heap_count_free(heap, address, block, is_temporary(reader, heap, address, &block));
    reader->last_allocated = 0;
}

static void begin_resize(struct ring_reader *reader, struct heap *heap, uint64_t address) {
    if (UNLIKELY(reader->resizing.address))
        undo_resize(reader);
    if (heap_detach(heap, address, &reader->resizing.block)) {
        reader->resizing.address = address;
        reader->resizing.is_temporary =
            is_temporary(reader, heap, address, &reader->resizing.block);
    }
}

static enum outcome end_resize(struct ring_reader *reader, struct heap *heap, uint64_t address,
                               uint64_t size_and_origin) {
    if (reader->resizing.address)
        heap_count_free(heap, reader->resizing.address, reader->resizing.block,
                        reader->resizing.is_temporary);
    reader->resizing.address = reader->last_allocated = 0;
    if (!address)
        return APPLIED;
    return allocate_packed(reader, heap, address, size_and_origin);
}

static NOINLINE enum outcome define_interpreted_stack(struct ring_reader *reader, uint64_t value,
                                                      uint32_t caller) {
    uint32_t path = reader->stacks.items[caller].path;
    bool is_possible;
    if (value >= FRAME_SOURCE_LINE)
        is_possible = interpreted_stacks_define(&reader->interpreted, reader->model,
                                                (uint32_t)reader->stacks.count, caller, value);
    else
        is_possible =
            interpreted_stacks_join(&reader->interpreted, reader->model, value - FRAME_JOIN, &path);
    if (!is_possible)
        return reject(reader, "an impossible stack");
    VEC_PUSH(reader->stacks, (struct known_stack){.path = path});
    return APPLIED;
}

static enum outcome define_stack(struct ring_reader *reader, uint64_t address,
                                 uint64_t caller_and_flags) {
    struct model *model = reader->model;
    uint64_t caller = caller_and_flags & ~(FRAME_NO_MODULE | FRAME_OF_EVALUATOR);
    if (caller >= reader->stacks.count || reader->stacks.count >> STACK_ID_BITS)
        return reject(reader, "an impossible stack");
    if (address >= FRAME_JOIN)
        return define_interpreted_stack(reader, address, (uint32_t)caller);
    const struct loaded_module *module =
        caller_and_flags & FRAME_NO_MODULE ? NULL : modules_find(&model->modules, address - 1);
    uint32_t path = paths_extend(&model->paths, reader->stacks.items[caller].path, address, module);
    if (caller_and_flags & FRAME_OF_EVALUATOR)
        paths_mark_evaluator(&model->paths, path);
    VEC_PUSH(reader->stacks, (struct known_stack){.path = path});
    return APPLIED;
}

static void change_thread(struct ring_reader *reader, uint32_t tid) {
    undo_resize(reader);
    sites_replace_thread(&reader->model->heap.sites, reader->thread, tid,
                         reader->process->program.name);
    reader->thread_serial += SERIAL_STEP;
    reader->last_allocated = 0;
}

/* `id` must be a known one. */
static uint32_t non_malloc_stack(struct ring_reader *reader, uint64_t id) {
    struct model *model = reader->model;
    return heap_stack_at(&model->heap, folding_admit(model, reader->stacks.items[id].path),
                         ENTRY_NONE, 0);
}

static enum outcome map(struct ring_reader *reader, uint64_t address, uint64_t bytes, uint64_t id) {
    struct model *model = reader->model;
    if (id >= reader->stacks.count || bytes > RECORD_VALUE_MASK)
        return reject(reader, "an impossible mapping");
    mappings_add(&model->mappings, &model->heap,
                 (struct direct_mapping){.start = address,
                                         .end = address + bytes,
                                         .stack = non_malloc_stack(reader, id),
                                         .birth_ms = model->heap.clock.now_ms});
    return APPLIED;
}

static void unmap(struct ring_reader *reader, uint64_t address, uint64_t bytes) {
    struct model *model = reader->model;
    uint64_t end =
        bytes == UNMAP_WHOLE ? mappings_end_of(&model->mappings, address) : address + bytes;
    reader->unmapped.count = 0;
    mappings_remove(&model->mappings, &model->heap, address, end, &reader->unmapped);
}

static enum outcome start_thread(struct ring_reader *reader, const uint64_t *words) {
    struct model *model = reader->model;
    uint64_t id = words[3];
    if (id >= reader->stacks.count)
        return reject(reader, "an impossible thread");
    uint32_t stack = non_malloc_stack(reader, id);
    model->heap.stacks.items[stack].maker = MAKER_OF_THREADS;
    struct thread_signs signs = {
        .descriptor = record_value(words[0]), .routine = words[1], .argument = words[2]};
    thread_starts_add(&model->thread_starts, signs, stack);
    return APPLIED;
}

static enum outcome load_module(struct ring_reader *reader, const struct module_record *record,
                                struct notice *notice) {
    struct process *process = reader->process;
    struct loaded_module module = {.start = record_value(record->head),
                                   .end = record->end,
                                   .bias = record->bias,
                                   .is_shim = record->role == MODULE_SHIM};
    if (module.start < module.end && record->build_id_bytes <= BUILD_ID_MAX_BYTES) {
        module.file = module_files_identify(process->program.files, &process->remote, record);
        modules_add(&reader->model->modules, module);
    }
    if (module.file && record->role >= MODULE_MAY_ALLOCATE) {
        *notice = (struct notice){
            .kind = NOTICE_MODULE, .reader = reader, .module = {module.file, record->role}};
        return NOTICED;
    }
    ring_answer(reader->ring, 0);
    return APPLIED;
}

/* With no name, it is a block of malloc's that is too large for RECORD_ALLOC. */
static enum outcome allocate_named(struct ring_reader *reader, const uint64_t *words) {
    struct model *model = reader->model;
    uint64_t address = record_value(words[0]);
    uint64_t size = words[1];
    uint64_t id = words[2];
    const uint64_t *name = words + 3;
    if (!*name)
        return allocate(reader, &model->heap, address, size, (uint32_t)id);
    if (id >= reader->stacks.count)
        return reject(reader, "an impossible allocation");
    uint32_t path = folding_admit(model, reader->stacks.items[id].path);
    if (!named_heaps_alloc(&model->named_heaps, &model->heap, (const char *)name, address, size,
                           path))
        return reject(reader, "an impossible allocation");
    return APPLIED;
}

static enum outcome take_notice(struct ring_reader *reader, const uint64_t *words,
                                struct notice *notice) {
    uint64_t value = record_value(words[0]);
    switch (record_kind(words[0])) {
    case RECORD_FORK:
        *notice =
            (struct notice){.kind = NOTICE_FORK, .reader = reader, .child_unit = (uint32_t)value};
        return NOTICED;
    case RECORD_SNAPSHOT:
        *notice = (struct notice){.kind = NOTICE_SNAPSHOT, .reader = reader, .label = ""};
        memcpy(notice->label, words + 1, LABEL_BYTES - 1);
        return NOTICED;
    case RECORD_PAUSE:
        *notice = (struct notice){.kind = NOTICE_PAUSE, .reader = reader, .pauses = value};
        return NOTICED;
    case RECORD_EXIT:
        memcpy(&reader->exit_caller, words + 1, sizeof reader->exit_caller);
        *notice =
            (struct notice){.kind = NOTICE_EXIT,
                            .reader = reader,
                            .exit_status = value == EXIT_STATUS_UNKNOWN ? -1 : (int)(value & 0xff)};
        return NOTICED;
    case RECORD_DETACH:
        *notice = (struct notice){.kind = NOTICE_DETACH, .reader = reader};
        if (value != DETACH_PROOF)
            return reject(reader, "an impossible detach");
        return NOTICED;
    default:
        return reject(reader, "an unknown record");
    }
}

static NOINLINE enum outcome apply_rare(struct ring_reader *reader, uint64_t head,
                                        struct notice *notice) {
    unsigned count = record_words(record_kind(head));
    if (!count || count > reader->end - reader->position)
        return reject(reader, "an unknown record");
    union {
        uint64_t words[RECORD_MAX_WORDS];
        struct module_record module;
    } record = {.words = {head}};
    for (unsigned i = 1; i < count; i++)
        record.words[i] = word_at(reader, reader->position + i);
    reader->position += count;

    struct model *model = reader->model;
    uint64_t value = record_value(head);
    const uint64_t *words = record.words;
    switch (record_kind(head)) {
    case RECORD_REALLOC_FAILED:
        undo_resize(reader);
        return APPLIED;
    case RECORD_FRAME:
        return define_stack(reader, value, words[1]);
    case RECORD_TEXT:
        if (!interpreted_stacks_take_text(&reader->interpreted, words))
            return reject(reader, "impossible text");
        return APPLIED;
    case RECORD_SOURCE_LINE:
        if (!interpreted_stacks_take_line(&reader->interpreted, model, words))
            return reject(reader, "impossible text");
        return APPLIED;
    case RECORD_FORGET_STACKS:
        forget_stacks(reader);
        return APPLIED;
    case RECORD_THREAD:
        change_thread(reader, (uint32_t)value);
        return APPLIED;
    case RECORD_THREAD_NAME:
        sites_name_thread(&model->heap.sites, (uint32_t)value, (const char *)(words + 1),
                          value & NAME_IS_INHERITED);
        return APPLIED;
    case RECORD_MAP:
        return map(reader, value, words[1], words[2]);
    case RECORD_UNMAP:
        unmap(reader, value, words[1]);
        return APPLIED;
    case RECORD_UNMAP_FAILED:
        VEC_EACH (mapping, reader->unmapped)
            mappings_add(&model->mappings, &model->heap, *mapping);
        reader->unmapped.count = 0;
        return APPLIED;
    case RECORD_THREAD_START:
        return start_thread(reader, words);
    case RECORD_LIBRARY:
        libraries_add(&model->libraries, &model->heap, &model->paths, value, words[1], words[2]);
        return APPLIED;
    case RECORD_MODULE:
        return load_module(reader, &record.module, notice);
    case RECORD_LIVE_BYTES:
        ring_answer(reader->ring, model->heap.live_bytes);
        return APPLIED;
    case RECORD_HEAP_ALLOC:
        return allocate_named(reader, words);
    case RECORD_HEAP_FREE:
        named_heaps_free(&model->named_heaps, &model->heap, (const char *)(words + 1), value);
        return APPLIED;
    default:
        return take_notice(reader, words, notice);
    }
}

/* Flattened, so that link-time optimisation makes one loop of this, the heap and the live table. */
__attribute__((flatten)) bool ring_reader_apply(struct ring_reader *reader, uint64_t before,
                                                struct notice *notice) {
    struct heap *heap = &reader->model->heap;
    heap->current_thread = reader->thread;
    enum outcome outcome = APPLIED;
    while (LIKELY(outcome == APPLIED && reader->position < reader->end)) {
        uint64_t head = word_at(reader, reader->position), value = record_value(head);
        unsigned kind = record_kind(head);
        if (kind == RECORD_FREE) {
            reader->position++;
            release(reader, heap, value);
        } else if (kind == RECORD_ALLOC && LIKELY(reader->position + 1 < reader->end)) {
            reader->position += 2;
            outcome = allocate_packed(reader, heap, value, word_at(reader, reader->position - 1));
        } else if (kind == RECORD_STAMP) {
            reader->position++;
            reader->stamp = order_widen(value, before);
            if (reader->stamp >= before)
                break;
        } else if (kind == RECORD_REALLOC_BEGIN) {
            reader->position++;
            begin_resize(reader, heap, value);
        } else if (kind == RECORD_REALLOC_END && LIKELY(reader->position + 1 < reader->end)) {
            reader->position += 2;
            outcome = end_resize(reader, heap, value, word_at(reader, reader->position - 1));
        } else {
            outcome = apply_rare(reader, head, notice);
        }
    }
    return outcome == NOTICED;
}
