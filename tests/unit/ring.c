/* Built under ThreadSanitizer. */
#include "protocol/ring.h"
#include "protocol/order.h"
#include "tests/unit/unit.h"

#include <pthread.h>

enum { WORDS_SENT = 5 * RING_WORDS + 3 };
static struct ring ring;

static void *write_all(void *unused) {
    for (uint64_t position = 0; position < WORDS_SENT;) {
        while (position - ring_drained(&ring) == RING_WORDS) {
            atomic_store(&ring.waiting, 1);
            if (position - ring_drained(&ring) == RING_WORDS)
                futex_wait(&ring.waiting, 1, 1000000);
        }
        ring_put(&ring, position, position * 7);
        ring_publish(&ring, ++position);
    }
    return unused;
}

TEST(every_word_arrives_once_and_in_order_across_wraps_and_waits) {
    pthread_t writer;
    pthread_create(&writer, NULL, write_all, NULL);
    while (ring_written(&ring) < RING_WORDS)
        sched_yield();
    uint64_t wrong = 0;
    for (uint64_t position = 0; position < WORDS_SENT; ring_release(&ring, position))
        for (uint64_t end = ring_written(&ring); position < end; position++)
            wrong += ring_get(&ring, position) != position * 7;
    pthread_join(writer, NULL);
    assert_int_equal(wrong, 0);
}

TEST(a_stamp_takes_the_turn_away_and_comes_after_its_claim) {
    static struct process_block block;
    for (int cpu_clock = 0; cpu_clock < 2; cpu_clock++) {
        uint64_t claim = order_take_turn(&block, cpu_clock, TURN_FIRST_RING);
        assert_int_equal(block.turn, TURN_FIRST_RING);
        assert_true(order_stamp(&block, cpu_clock) > claim);
        assert_int_equal(block.turn, TURN_NOBODY);
    }
}

TEST(an_event_wakes_a_collector_that_sleeps) {
    static struct process_block block = {.turn = TURN_COLLECTOR_ASLEEP};
    order_stamp(&block, false);
    order_stamp(&block, false);
    assert_int_equal(block.doorbell, 1);
}

TEST(a_stamp_keeps_its_meaning_when_the_clock_outgrows_a_record) {
    uint64_t now = (1ULL << RECORD_VALUE_BITS) + 5;
    assert_int_equal(order_widen(record_value(now - 10), now), now - 10);
    assert_int_equal(order_widen(record_value(now + 10), now), now + 10);
}

RUN_TESTS(cmocka_unit_test(every_word_arrives_once_and_in_order_across_wraps_and_waits),
          cmocka_unit_test(a_stamp_takes_the_turn_away_and_comes_after_its_claim),
          cmocka_unit_test(an_event_wakes_a_collector_that_sleeps),
          cmocka_unit_test(a_stamp_keeps_its_meaning_when_the_clock_outgrows_a_record))
