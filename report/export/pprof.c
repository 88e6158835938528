/* pprof's profile.proto, gzipped. The field numbers are named after that file's. */
#include "report/export/export.h"

#include "base/text.h"

#include <string.h>
#include <zlib.h>

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    PROFILE_DEFAULT_TYPE
};
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { WIRE_TYPE_BITS = 3, WIRE_VARINT = 0, WIRE_COUNTED = 2 };
enum { NS_PER_MS = 1000000 };

static const struct sample_type {
    enum figure figure;
    const char *type, *unit;
} usual_types[] = {{.figure = ALLOCATED_BLOCKS, .type = "alloc_objects", .unit = "count"},
                   {.figure = ALLOCATED_BYTES, .type = "alloc_space", .unit = "bytes"},
                   {.figure = LIVE_BLOCKS, .type = "inuse_objects", .unit = "count"},
                   {.figure = LIVE_BYTES, .type = "inuse_space", .unit = "bytes"}};

/* Some servers tell locations apart by their addresses alone, from one profile to the next. So each
 * module has a range that follows from its name, whatever else is in the profile. */
enum { RANGE_BITS = 40, RANGE_COUNT = 1 << 22 };
#define RANGE_BYTES (1ULL << RANGE_BITS)

struct mapping {
    uint64_t id, start;
};

struct writer {
    VEC(struct sample_type) types;
    const struct snapshot *snapshot;
    struct arena arena;
    const char **frame_names;
    struct names strings, locations; /* a location's key is its frames, as text */
    struct buffer profile, part;
    struct mapping *mappings; /* by module from 1; the first is for frames that have none */
};

static void add_number(struct buffer *out, unsigned field, uint64_t value) {
    buffer_add_varint(out, field << WIRE_TYPE_BITS | WIRE_VARINT);
    buffer_add_varint(out, value);
}

/* Moves `part` into `out`. */
static void add_part(struct buffer *out, unsigned field, struct buffer *part) {
    buffer_add_varint(out, field << WIRE_TYPE_BITS | WIRE_COUNTED);
    buffer_add_counted(out, part->items, part->count);
    part->count = 0;
}

/* A message whose fields, from 1 on, are all numbers. */
static void add_message(struct writer *writer, struct buffer *out, unsigned field,
                        const uint64_t *values, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        add_number(&writer->part, i + 1, values[i]);
    add_part(out, field, &writer->part);
}

static uint64_t string(struct writer *writer, const char *text) {
    struct buffer safe = {0};
    text_add_safe(&safe, text_or(text, ""));
    uint32_t id = names_id(&writer->strings, &writer->arena, buffer_text(&safe));
    VEC_FREE(safe);
    return id;
}

static uint64_t hash_with(uint64_t hash, const char *text) {
    return hash_mix(hash, hash_text(text_or(text, "")));
}

/* It is marked as named, so that pprof looks for no file. Ids count from 1, in the file's order. */
static struct mapping add_mapping(struct writer *writer, struct index *taken,
                                  const struct module *module) {
    uint64_t range = hash_with(0, text_or(module->build_id, module->path));
    for (bool is_taken = true; is_taken;) {
        range = range % (RANGE_COUNT - 1) + 1;
        is_taken = false;
        INDEX_EACH (other, taken, hash_mix(0, range))
            is_taken |= other == range;
    }
    index_add(taken, hash_mix(0, range), (uint32_t)range);
    struct mapping mapping = {taken->count, range << RANGE_BITS};
    uint64_t path = string(writer, module->path);
    uint64_t build_id = string(writer, module->build_id);
    const uint64_t fields[] = {
        mapping.id,                  /* id */
        mapping.start,               /* memory_start */
        mapping.start + RANGE_BYTES, /* memory_limit */
        0,                           /* file_offset */
        path,                        /* filename */
        build_id,                    /* build_id */
        true,                        /* has_functions */
        true,                        /* has_filenames */
        true,                        /* has_line_numbers */
        true,                        /* has_inline_frames */
    };
    add_message(writer, &writer->profile, PROFILE_MAPPING, fields, COUNT_OF(fields));
    return mapping;
}

/* The first mapping must be the main program's. */
static void add_mappings(struct writer *writer) {
    const struct snapshot *snapshot = writer->snapshot;
    struct index taken = {0};
    writer->mappings = ARENA_NEW(&writer->arena, struct mapping, snapshot->modules.count + 1);
    for (int wants_library = 0; wants_library < 2; wants_library++) {
        for (size_t i = 0; i < snapshot->modules.count; i++) {
            const struct module *module = &snapshot->modules.items[i];
            if (!!strstr(text_basename(module->path), ".so") == wants_library)
                writer->mappings[i + 1] = add_mapping(writer, &taken, module);
        }
    }
    bool has_homeless = false;
    VEC_EACH (frame, snapshot->frames)
        has_homeless |= !frame->module;
    if (has_homeless)
        writer->mappings[0] = add_mapping(writer, &taken, &(struct module){.path = "[no module]"});
    index_release(&taken);
}

/* Within its mapping. A frame with no offset, as an interpreted line, gets one from its names. */
static uint64_t offset_of(const struct writer *writer, const uint32_t *frames, size_t count) {
    const struct frame *all = writer->snapshot->frames.items;
    const struct frame *outer = &all[frames[count - 1]];
    if (outer->flags & FRAME_HAS_OFFSET) {
        if (!outer->offset)
            return 0;
        return (outer->offset - 1) % RANGE_BYTES; /* the call is just before its return address */
    }
    uint64_t hash = outer->function ? 0 : outer->address;
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &all[frames[i]];
        hash = hash_mix(hash_with(hash_with(hash, frame->function), frame->file), frame->line);
    }
    return hash % RANGE_BYTES;
}

static uint64_t location_for(struct writer *writer, const uint32_t *frames, size_t count) {
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(&text, frames[i] + 1);
    size_t known = writer->locations.list.count;
    uint64_t id = names_add(&writer->locations, &writer->arena, text.items, text.count) + 1;
    text.count = 0;
    if (id > known) {
        const struct frame *all = writer->snapshot->frames.items;
        const struct frame *outer = &all[frames[count - 1]];
        struct mapping mapping = writer->mappings[outer->module];
        add_number(&text, LOCATION_ID, id);
        add_number(&text, LOCATION_MAPPING, mapping.id);
        add_number(&text, LOCATION_ADDRESS, mapping.start + offset_of(writer, frames, count));
        for (size_t i = 0; i < count; i++)
            add_message(writer, &text, LOCATION_LINE,
                        (uint64_t[]){frames[i] + 1, all[frames[i]].line}, 2);
        add_part(&writer->profile, PROFILE_LOCATION, &text);
    }
    VEC_FREE(text);
    return id;
}

static void add_samples(struct writer *writer) {
    const struct snapshot *snapshot = writer->snapshot;
    struct buffer sample = {0}, list = {0};
    VEC_EACH (stack, snapshot->stacks) {
        for (uint32_t start = 0, end = 1; end <= stack->depth; end++) {
            if (end == stack->depth ||
                !(stack_frame(snapshot, stack, end - 1)->flags & FRAME_INLINED)) {
                buffer_add_varint(&list, location_for(writer, stack->frames + start, end - start));
                start = end;
            }
        }
        add_part(&sample, SAMPLE_LOCATIONS, &list);
        VEC_EACH (type, writer->types)
            buffer_add_varint(&list, (uint64_t)stack->figures[type->figure]);
        add_part(&sample, SAMPLE_VALUES, &list);
        add_part(&writer->profile, PROFILE_SAMPLE, &sample);
    }
    VEC_FREE(sample);
    VEC_FREE(list);
}

static void add_gzipped(struct buffer *out, const struct buffer *data) {
    z_stream stream = {.next_in = (Bytef *)data->items, .avail_in = (uInt)data->count};
    enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS, DEFAULT_MEMORY_LEVEL = 8 };
    if (data->count > INT32_MAX)
        out_of_memory();
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, DEFAULT_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        out_of_memory();
    stream.avail_out = (uInt)deflateBound(&stream, data->count);
    VEC_RESERVE(*out, out->count + stream.avail_out);
    stream.next_out = (Bytef *)out->items + out->count;
    deflate(&stream, Z_FINISH);
    out->count += stream.total_out;
    deflateEnd(&stream);
}

/* The usual ones that the snapshot has, and a metric of pages under its own name. */
static void choose_types(struct writer *writer, enum figure metric) {
    for (size_t i = 0; i < COUNT_OF(usual_types); i++)
        if (snapshot_has(writer->snapshot, usual_types[i].figure))
            VEC_PUSH(writer->types, usual_types[i]);
    if (figure_is_of_pages(metric))
        VEC_PUSH(writer->types, (struct sample_type){metric, figure_table[metric].name, "bytes"});
}

void export_pprof(struct buffer *out, const struct sheet *sheet, const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct writer writer = {.snapshot = snapshot};
    struct buffer *profile = &writer.profile;
    writer.frame_names = export_frame_names(&writer.arena, snapshot);
    string(&writer, ""); /* the format wants this to be string 0 */
    choose_types(&writer, view->metric);
    VEC_EACH (type, writer.types)
        add_message(&writer, profile, PROFILE_SAMPLE_TYPE,
                    (uint64_t[]){string(&writer, type->type), string(&writer, type->unit)}, 2);
    add_mappings(&writer);
    add_samples(&writer);
    /* With no system name, pprof leaves the name as it is. */
    for (uint64_t id = 0; id < snapshot->frames.count; id++)
        add_message(&writer, profile, PROFILE_FUNCTION,
                    (uint64_t[]){id + 1, string(&writer, writer.frame_names[id]), 0,
                                 string(&writer, snapshot->frames.items[id].file)},
                    4);
    if (snapshot_knows(snapshot, FACT_STARTED_UNIX_MS) && !sheet->difference)
        add_number(
            profile, PROFILE_TIME,
            (uint64_t)(snapshot->facts[FACT_STARTED_UNIX_MS] + snapshot->facts[FACT_TIME_MS]) *
                NS_PER_MS);
    add_message(&writer, profile, PROFILE_PERIOD_TYPE,
                (uint64_t[]){string(&writer, "space"), string(&writer, "bytes")}, 2);
    add_number(profile, PROFILE_PERIOD, 1);
    VEC_EACH (type, writer.types)
        if (type->figure == view->metric)
            add_number(profile, PROFILE_DEFAULT_TYPE, string(&writer, type->type));
    VEC_EACH (warning, snapshot->warnings)
        add_number(profile, PROFILE_COMMENT, string(&writer, warning->text));
    VEC_EACH (text, writer.strings.list) {
        buffer_add_text(&writer.part, *text);
        add_part(profile, PROFILE_STRING, &writer.part);
    }
    add_gzipped(out, profile);
    VEC_FREE(writer.types);
    VEC_FREE(writer.profile);
    VEC_FREE(writer.part);
    names_release(&writer.strings);
    names_release(&writer.locations);
    arena_release(&writer.arena);
}
