"""Sampled figures are unbiased, and say how far off they may be."""

import statistics

from harness import functions, under

TRUTH = {"tiny": (240000, 16000), "before": (2000000, 2000), "large": (2000000, 20), "periodic": (9970000, 20020)}


def test_estimates_are_unbiased_and_their_errors_honest(tracer):
    reports = [tracer.snapshot(tracer.case("sampled", "periodic", sample="4K", seed=seed).finish()) for seed in range(1, 41)]
    for function, truths in TRUTH.items():
        for figure, truth in zip(("live_bytes", "live_blocks"), truths):
            estimates = [under(report, function, figure) for report in reports]
            assert abs(statistics.mean(estimates) - truth) <= 4 * statistics.stdev(estimates) / len(estimates) ** 0.5 + truth * 1e-4
    assert all(under(report, "during") == 0 < under(report, "during", "freed_bytes") for report in reports)
    within = [abs(under(report, name) - TRUTH[name][0]) <= under(report, name, "live_bytes_error") for report in reports for name in ("tiny", "before")]
    assert 0.85 <= statistics.mean(within) < 1


def test_a_seed_repeats_and_every_view_says_that_it_estimates(tracer):
    first, second = (tracer.directory(tracer.case("sampled", "steady_beside_a_leak", sample="4K", seed=7).finish()) for _ in range(2))
    assert tracer.json("print", first)["totals"] == tracer.json("print", second)["totals"]
    for view in [("print",), ("print", "--tree"), ("diff",), ("trend",), ("list",), ("export", "-f", "massif")]:
        assert "estimates" in tracer.mtracer(*view, first).stdout
    assert "±" in tracer.mtracer("print", first).stdout and not tracer.json("print", first)["exact"]


def test_noise_is_not_called_growth(tracer):
    for seed in range(1, 6):
        directory = tracer.directory(tracer.case("sampled", "steady_beside_a_leak", sample="4K", seed=seed).finish())
        growing = [functions(s)[0] for s in tracer.json("trend", directory)["stacks"] if s["verdict"] == "growing"]
        assert set(growing) == {"after"}  # a compiler may split its loop into several call sites
        text = tracer.mtracer("diff", directory, 1, 8, "--full").stdout
        assert " after (" in text and " during (" not in text and "within the sampling error" in text
