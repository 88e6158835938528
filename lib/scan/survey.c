#include "scan/survey.h"

static void add_image(struct survey *survey, const struct image *image) {
    struct known_range whole = {image->start, image->end};
    Elf *elf = elf_file_parse(&image->file);
    struct code_range code = heaps_find_busy_code(image->module.path, elf);
    struct allocator_names names = allocators_find_built_in(elf);
    for (size_t i = 0; i < READER_COUNT; i++)
        if (heap_readers[i]->is_in && heap_readers[i]->is_in(elf))
            VEC_PUSH(survey->modules[i], whole);
    elf_end(elf);
    if (code.end)
        VEC_PUSH(survey->busy_code, (struct known_range){image->module.bias + code.start,
                                                         image->module.bias + code.end});
    if (names.count && heaps_is_library(image->module.path))
        VEC_PUSH(survey->busy_code, whole);
    for (size_t i = 0; i < READER_COUNT; i++)
        if (heap_readers[i]->capture && allocators_include(&names, heap_readers[i]->name))
            VEC_PUSH(survey->modules[i], whole);
}

static struct survey survey_here(const struct images *images) {
    struct survey survey = {0};
    VEC_EACH (image, images->list)
        add_image(&survey, image);
    return survey;
}

static void add_ranges(struct buffer *out, const struct known_ranges *ranges) {
    buffer_add_varint(out, ranges->count);
    VEC_EACH (range, *ranges) {
        buffer_add_varint(out, range->start);
        buffer_add_varint(out, range->end);
    }
}

static struct known_ranges take_ranges(struct cursor *in, size_t limit) {
    struct known_ranges ranges = {0};
    for (uint64_t left = cursor_varint(in); left && ranges.count < limit; left--) {
        uint64_t start = cursor_varint(in);
        VEC_PUSH(ranges, (struct known_range){start, cursor_varint(in)});
    }
    return ranges;
}

static bool send_survey(void *images, struct buffer *result, struct error *err) {
    confined_close_others(NULL, 0);
    if (!confined_lock(err))
        return false;
    struct survey survey = survey_here(images);
    add_ranges(result, &survey.busy_code);
    for (size_t i = 0; i < READER_COUNT; i++)
        add_ranges(result, &survey.modules[i]);
    survey_release(&survey);
    return true;
}

struct survey survey_make(const struct images *images, bool may_parse) {
    if (may_parse)
        return survey_here(images);
    struct buffer result = {0};
    struct survey survey = {0};
    if (confined_run(&(struct confinement){.rights = confined_parent()->confinement.rights},
                     send_survey, (void *)images, &result, &(struct error){0})) {
        struct cursor in = cursor_over(result.items, result.count);
        survey.busy_code = take_ranges(&in, images->list.count);
        for (size_t i = 0; i < READER_COUNT; i++)
            survey.modules[i] = take_ranges(&in, heap_readers[i]->capture ? images->list.count : 0);
    }
    VEC_FREE(result);
    return survey;
}

void survey_release(struct survey *survey) {
    VEC_FREE(survey->busy_code);
    for (size_t i = 0; i < READER_COUNT; i++)
        VEC_FREE(survey->modules[i]);
}
