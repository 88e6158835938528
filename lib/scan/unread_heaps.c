#include "scan/unread_heaps.h"

#include "scan/unread_counts.h"

enum { NOTABLE_BYTES = 1 << 20 };

static bool was_read(const struct walks *walks, const char *name) {
    for (size_t i = 0; i < walks->count; i++)
        if (walks->items[i].heap->is_found && text_same(walks->items[i].reader->name, name))
            return true;
    return false;
}

static bool is_of_a_thread(const struct stopped_process *process, uint64_t address) {
    enum { REACH_BYTES = 64 << 10 }; /* of its descriptor and its variables */
    VEC_EACH (thread, process->threads)
        if (address - thread->registers.thread_pointer + REACH_BYTES < 2ULL * REACH_BYTES)
            return true;
    return false;
}

/* As mimalloc's map of pages is from the start. A heap would point to its owner, or have lists. */
static bool is_empty_table(const struct stopped_process *process, const struct area *area) {
    enum { LARGEST_BYTES = 16 << 20, MOST_POINTERS = 4 };
    unsigned count = 0;
    for (struct pointer_cursor at = pointer_map_seek(&process->pointers, area->start);
         pointer_cursor_next(&at) && at.address < area->end;) {
        const struct area *target = layout_find(&process->layout, at.value);
        if (target && (target != area || ++count > MOST_POINTERS))
            return false;
    }
    return count && area->end - area->start <= LARGEST_BYTES;
}

/* An allocator that is in use has a variable that points into memory which no walk has explained.
 */
static bool may_have_a_heap(const struct scan *scan, const struct image *image) {
    const struct stopped_process *process = &scan->process;
    for (struct pointer_cursor at = pointer_map_seek(&process->pointers, image->start);
         pointer_cursor_next(&at) && at.address < image->end;) {
        const struct area *area = layout_find(&process->layout, at.value);
        if (!area || !area->is_writable || images_find(scan->images, at.value) ||
            is_of_a_thread(process, at.value))
            continue;
        uint32_t block = graph_block_before(&scan->graph, at.value);
        bool is_in_block = block != NO_BLOCK && at.value - scan->graph.addresses.items[block] <=
                                                    scan->graph.blocks.items[block].size;
        if (!is_in_block && (area->use == USE_OTHER || area->use == USE_DIRECT) &&
            !is_empty_table(process, area))
            return true;
    }
    return false;
}

static bool warn_of_unread_allocator(const struct scan *scan, const struct walks *walks,
                                     struct snapshot *snapshot) {
    VEC_EACH (image, scan->images->list) {
        Elf *elf = elf_file_parse(&image->file);
        struct allocator_names names = allocators_find_built_in(elf);
        elf_end(elf);
        for (size_t i = 0; i < names.count; i++) {
            if (was_read(walks, names.items[i]) ||
                (walks->largest.heap && !may_have_a_heap(scan, image)))
                continue;
            const char *why = "its version or build is not known";
            if (text_same(names.items[i], ALLOCATORS_GOOGLE_TCMALLOC))
                why = "Google's tcmalloc can be neither read nor traced";
            snapshot_add_message(snapshot, WARNING_UNREAD_HEAP,
                                 "incomplete: the blocks of the %s in %s cannot be read: %s",
                                 names.items[i], text_basename(image->module.path), why);
            return true;
        }
    }
    return false;
}

static bool warn_of_flaws(const struct walks *walks, struct snapshot *snapshot) {
    bool has_flaws = false;
    for (const struct walk *walk = walks->items; walk < walks->items + walks->count; walk++) {
        if (!walk->heap->flaws)
            continue;
        snapshot_add_message(
            snapshot, WARNING_UNREAD_HEAP,
            "incomplete: part of the heap cannot be read, as it is corrupt, was caught in "
            "mid-change, is missing from a core, or is laid out in an unusual way: %s has %s",
            walk->reader->name, walk->heap->flaws);
        has_flaws = true;
    }
    return has_flaws;
}

void unread_heaps_tell(const struct scan *scan, const struct walks *walks,
                       struct snapshot *snapshot) {
    if (!scan->process.is_partly_recorded) {
        warn_of_flaws(walks, snapshot);
        return;
    }
    for (size_t i = 0; i < walks->count; i++) {
        const struct heap_reader *reader = walks->items[i].reader;
        if (reader->capture && !reader->find_objects && walks->items[i].heap->is_found) {
            message_remove(&snapshot->warnings, WARNING_OWN_ALLOCATOR);
            message_remove(&snapshot->warnings, WARNING_LINKED_ALLOCATOR);
        }
    }
    bool is_found = walks->largest.heap;
    bool has_flaws = warn_of_flaws(walks, snapshot);
    bool has_other = warn_of_unread_allocator(scan, walks, snapshot);
    if (!has_other && !is_found && !scan->process.lacks_memory)
        snapshot_add_message(snapshot, WARNING_UNREAD_HEAP,
                             "incomplete: no heap of a known malloc was found: the program has "
                             "another allocator, or has no block from malloc");
    int64_t other_bytes =
        snapshot->facts[FACT_OTHER_BYTES] + snapshot->facts[FACT_MAPPED_RESIDENT_BYTES];
    if (has_other || has_flaws || !is_found ||
        (other_bytes >= NOTABLE_BYTES && other_bytes >= snapshot->facts[FACT_RSS_BYTES] / 4))
        unread_counts_add(scan, snapshot);
}
