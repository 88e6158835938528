#include "formats/event_codec.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct event random_event(uint64_t *seed, int64_t time_ms) {
    struct event event = {.kind = (enum event_kind)random_below(seed, EVENT_KINDS),
                          .time_ms = time_ms};
    event.is_temporary = random_below(seed, 2);
    event.lifetime_class = (uint8_t)random_below(seed, 8);
    event.stack = (uint32_t)random_below(seed, 1ULL << random_below(seed, 24));
    event.address = random_below(seed, 1ULL << random_below(seed, 40)) << random_below(seed, 17);
    event.size = random_below(seed, 1ULL << random_below(seed, 40));
    event.bytes = (int64_t)(event.size + (random_below(seed, 9) ? 0 : 1000));
    event.blocks = random_below(seed, 9) ? 1 : 77;
    event.thread.tid = (uint32_t)random_below(seed, 3);
    snprintf(event.thread.name, sizeof event.thread.name, "worker-%u", event.thread.tid);
    return event;
}

TEST(events_come_back_as_they_went_in) {
    enum { COUNT = 100000 };
    struct event_encoder encoder = {0};
    uint64_t seed = 1;
    for (int i = 0; i < COUNT; i++) {
        struct event event = random_event(&seed, i / 100);
        event_encode(&encoder, &event);
    }
    struct buffer contents = event_encoder_finish(&encoder);
    struct event_decoder decoder = {0};
    event_decoder_start(&decoder, &contents);
    struct event found;
    seed = 1;
    for (int i = 0; i < COUNT; i++) {
        struct event event = random_event(&seed, i / 100);
        assert_true(event_decode(&decoder, &found));
        assert_true(found.kind == event.kind && found.is_temporary == event.is_temporary &&
                    found.lifetime_class == event.lifetime_class && found.stack == event.stack);
        assert_true(found.address == event.address && found.size == event.size &&
                    found.bytes == event.bytes && found.blocks == event.blocks &&
                    found.time_ms == event.time_ms);
        assert_memory_equal(&found.thread, &event.thread, sizeof event.thread);
    }
    assert_false(event_decode(&decoder, &found) || decoder.has_failed);
    event_decoder_release(&decoder);
    VEC_FREE(contents);
}

RUN_TESTS(cmocka_unit_test(events_come_back_as_they_went_in))
