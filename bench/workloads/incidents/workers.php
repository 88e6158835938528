<?php
// Three workers each keep strings in PHP's own heap, which is direct mappings.
class Repo
{
    public static array $seen = [];
}

for ($worker = 0; $worker < 3; $worker++) {
    if (pcntl_fork()) {
        continue;
    }
    for ($tick = 0; $tick < 100; $tick++) {
        for ($i = 0; $i < 600; $i++) {
            Repo::$seen[] = str_repeat("x", 1000) . $i;
        }
        usleep(100000);
    }
    exit(0);
}
while (pcntl_wait($status) > 0);
