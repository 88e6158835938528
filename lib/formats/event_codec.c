/* Each field of an event goes into a column of its own, so that zstd sees long runs of like values.
 * Sizes and addresses would still look random, so they are written as errors of a prediction:
 *
 *     alloc, stack 7, 48 B at 0x1000    size 49 (new), address: far from anything
 *     free,  stack 7, 48 B at 0x1000    size 0 (as before), address 0 (the stack's last allocation)
 *     alloc, stack 7, 48 B at 0x1000    size 0, address 0 (the last one freed in this size class)
 *
 * Invariant: the encoder and the decoder run the same `learn` on the same events, from a model that
 * is all zeros at the start of each packet. They therefore always make the same prediction, and a
 * wrong one costs only bytes. */
#include "formats/event_codec.h"

#include "snapshot/snapshot.h"

#include <string.h>
#include <sys/param.h>

const struct packets_format event_log_format = {
    .signature = "\x89MTE\r\n\x1a\n", .version = 1, .name = "event log"};

enum column { TAGS, STACKS, SIZES, ALLOC_PLACES, FREE_PLACES, REST };
/* A tag's low bits are an event's kind, TAG_TIME or TAG_THREAD. Above them come the flags, and the
 * lifetime class. */
enum {
    TAG_TIME = EVENT_KINDS,
    TAG_THREAD,
    KIND_MASK = 7,
    TEMPORARY = 8,
    WEIGHTED = 16,
    LIFETIME_SHIFT = 5
};
enum { STACK_SLOTS = 4096, SIZE_SLOTS = 128, FREED_DEPTH = 16 };
/* As in glibc's malloc: sizes come in steps of ALIGNMENT, and the smallest chunk holds 24 bytes. */
enum { ALIGNMENT = 16, SMALLEST_BYTES = 24 };

/* An allocator hands back what was last freed in the same size class; and a stack tends to repeat
 * its size, and to stay near its last address. */
struct event_memory {
    struct recent {
        uint64_t size, addresses[2]; /* of its last allocation, and its last free */
    } by_stack[STACK_SLOTS];
    struct freed {
        uint64_t addresses[FREED_DEPTH], last_allocated;
        uint32_t top;
    } by_size[SIZE_SLOTS];
};

static struct recent *recent_for(struct event_model *model, uint32_t stack) {
    if (!model->memory)
        model->memory = must_calloc(1, sizeof *model->memory);
    return &model->memory->by_stack[stack % STACK_SLOTS];
}

static struct freed *freed_for(struct event_model *model, uint64_t size) {
    uint64_t size_class = (MAX(size, SMALLEST_BYTES) + 7) / ALIGNMENT;
    return &model->memory->by_size[size_class % SIZE_SLOTS];
}

/* The one address that is written as 0, and the one that others are written as a distance from. */
struct guess {
    uint64_t exact, near;
};

static struct guess guess_address(struct event_model *model, const struct event *event) {
    const struct recent *recent = recent_for(model, event->stack);
    const struct freed *freed = freed_for(model, event->size);
    if (event_is_release(event->kind))
        return (struct guess){recent->addresses[0], recent->addresses[1]};
    return (struct guess){freed->addresses[freed->top % FREED_DEPTH], freed->last_allocated};
}

/* 0 for the exact guess. Otherwise one more than this: the zigzagged distance from the near guess,
 * above a low bit that is 1 if it counts bytes, and 0 if it counts steps of ALIGNMENT. */
static uint64_t encode_address(uint64_t address, struct guess guess) {
    if (address == guess.exact)
        return 0;
    int64_t distance = (int64_t)(address - guess.near);
    bool counts_bytes = distance % ALIGNMENT != 0;
    int64_t steps = counts_bytes ? distance : distance / ALIGNMENT;
    uint64_t zigzag = (uint64_t)steps << 1 ^ (uint64_t)(steps >> 63);
    return (zigzag << 1 | counts_bytes) + 1;
}

static uint64_t decode_address(uint64_t code, struct guess guess) {
    if (!code)
        return guess.exact;
    bool counts_bytes = (code - 1) & 1;
    uint64_t zigzag = (code - 1) >> 1;
    uint64_t steps = zigzag >> 1 ^ -(zigzag & 1);
    return guess.near + steps * (counts_bytes ? 1 : ALIGNMENT);
}

static void learn(struct event_model *model, const struct event *event, struct guess guess) {
    struct recent *recent = recent_for(model, event->stack);
    struct freed *freed = freed_for(model, event->size);
    recent->size = event->size;
    recent->addresses[event_is_release(event->kind)] = event->address;
    if (event_is_release(event->kind))
        freed->addresses[++freed->top % FREED_DEPTH] = event->address;
    else if (event->address == guess.exact)
        freed->top--;
    else
        freed->last_allocated = event->address;
}

static void encode_context(struct event_encoder *encoder, const struct event *event) {
    struct event_model *model = &encoder->model;
    struct buffer *columns = encoder->columns;
    if (event->time_ms != model->time_ms) {
        buffer_add_byte(&columns[TAGS], TAG_TIME);
        buffer_add_varint(&columns[REST], (uint64_t)(event->time_ms - model->time_ms));
        model->time_ms = event->time_ms;
    }
    if (memcmp(&event->thread, &model->thread, sizeof model->thread) != 0) {
        buffer_add_byte(&columns[TAGS], TAG_THREAD);
        buffer_add_varint(&columns[REST], event->thread.tid);
        buffer_add_counted(&columns[REST], event->thread.name,
                           strnlen(event->thread.name, EVENT_NAME_BYTES - 1));
        model->thread = event->thread;
    }
}

void event_encode(struct event_encoder *encoder, const struct event *event) {
    struct event_model *model = &encoder->model;
    struct buffer *columns = encoder->columns;
    encode_context(encoder, event);
    bool is_weighted = event->blocks != 1 || event->bytes != (int64_t)event->size;
    int tag = (int)event->kind | event->lifetime_class << LIFETIME_SHIFT;
    if (event->is_temporary)
        tag |= TEMPORARY;
    if (is_weighted)
        tag |= WEIGHTED;
    buffer_add_byte(&columns[TAGS], tag);
    buffer_add_varint(&columns[STACKS], event->stack);
    bool is_same_size = event->size == recent_for(model, event->stack)->size;
    buffer_add_varint(&columns[SIZES], is_same_size ? 0 : event->size + 1);
    struct guess guess = guess_address(model, event);
    buffer_add_varint(&columns[ALLOC_PLACES + event_is_release(event->kind)],
                      encode_address(event->address, guess));
    if (is_weighted) {
        buffer_add_varint(&columns[REST], (uint64_t)event->bytes);
        buffer_add_varint(&columns[REST], (uint64_t)event->blocks);
    }
    learn(model, event, guess);
    if (!encoder->count++)
        encoder->first_ms = event->time_ms;
}

struct buffer event_encoder_finish(struct event_encoder *encoder) {
    struct buffer contents = {0};
    for (size_t i = 0; i < EVENT_COLUMNS; i++) {
        buffer_add_counted(&contents, encoder->columns[i].items, encoder->columns[i].count);
        VEC_FREE(encoder->columns[i]);
    }
    free(encoder->model.memory);
    *encoder = (struct event_encoder){0};
    return contents;
}

void event_decoder_release(struct event_decoder *decoder) {
    free(decoder->model.memory);
    *decoder = (struct event_decoder){0};
}

void event_decoder_start(struct event_decoder *decoder, const struct buffer *contents) {
    event_decoder_release(decoder);
    struct cursor in = cursor_over(contents->items, contents->count);
    for (size_t i = 0, size; i < EVENT_COLUMNS; i++) {
        const char *column = cursor_counted(&in, &size);
        decoder->columns[i] = cursor_over(column, size);
    }
    decoder->has_failed = in.failed;
}

static void decode_context(struct event_decoder *decoder, unsigned tag) {
    struct event_model *model = &decoder->model;
    struct cursor *rest = &decoder->columns[REST];
    if (tag == TAG_TIME) {
        model->time_ms += (int64_t)cursor_below(rest, (uint64_t)(FIGURE_LIMIT - model->time_ms));
    } else {
        model->thread = (struct event_thread){.tid = (uint32_t)cursor_varint(rest)};
        size_t length;
        const char *name = cursor_counted(rest, &length);
        memcpy(model->thread.name, name, MIN(length, EVENT_NAME_BYTES - 1));
    }
}

bool event_decode(struct event_decoder *decoder, struct event *event) {
    struct event_model *model = &decoder->model;
    struct cursor *columns = decoder->columns;
    unsigned tag;
    for (;;) {
        if (decoder->has_failed || columns[TAGS].at == columns[TAGS].end)
            return false;
        tag = *columns[TAGS].at++;
        if ((tag & KIND_MASK) < EVENT_KINDS)
            break;
        decode_context(decoder, tag);
    }
    *event = (struct event){.kind = tag & KIND_MASK,
                            .is_temporary = tag & TEMPORARY,
                            .lifetime_class = (uint8_t)(tag >> LIFETIME_SHIFT),
                            .stack = (uint32_t)cursor_below(&columns[STACKS], UINT32_MAX),
                            .time_ms = model->time_ms,
                            .thread = model->thread};
    uint64_t size = cursor_below(&columns[SIZES], FIGURE_LIMIT);
    if (size)
        event->size = size - 1;
    else
        event->size = recent_for(model, event->stack)->size;
    struct guess guess = guess_address(model, event);
    uint64_t place = cursor_varint(&columns[ALLOC_PLACES + event_is_release(event->kind)]);
    event->address = decode_address(place, guess);
    if (tag & WEIGHTED) {
        event->bytes = (int64_t)cursor_below(&columns[REST], FIGURE_LIMIT);
        event->blocks = (int64_t)cursor_below(&columns[REST], FIGURE_LIMIT);
    } else {
        event->bytes = (int64_t)event->size;
        event->blocks = 1;
    }
    learn(model, event, guess);
    for (size_t i = 0; i < EVENT_COLUMNS; i++)
        decoder->has_failed |= columns[i].failed;
    return !decoder->has_failed;
}
