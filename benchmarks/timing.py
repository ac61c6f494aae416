"""Times a call, alone or beside its peer."""

import time
import timeit


def seconds(call, budget=0.6, wait=lambda: None):
    """The best time after a warm-up, and the answer."""
    answer, best, spent, runs = call(), float("inf"), 0.0, 0
    while runs < 1 or (spent < budget and runs < 300) or (runs < 3 and spent < 5 * budget):
        wait()
        start = time.perf_counter()
        call()
        wait()
        took = time.perf_counter() - start
        best, spent, runs = min(best, took), spent + took, runs + 1
    return best, answer


def shown(duration):
    return f"{float(f'{duration * 1e3:.3g}'):,g} ms"


def race(match, wait=lambda: None, budget=0.6):
    """Our time, and the best of the peer's settings. Raises if the answers differ."""
    ours, answer = seconds(match.ours, budget, wait)
    settings = match.peers
    if match.warm_up:  # The peer takes minutes, so a short run warms it up for a single full one.
        match.warm_up()
        start = time.perf_counter()
        peers_answer = settings[0]()
        peer = (time.perf_counter() - start) * match.repeats
        match.check(answer, peers_answer)
        return ours, peer
    if len(settings) > 2:  # These are batch sizes, which need no warming up to compare.
        settings = [min(settings, key=lambda call: timeit.timeit(call, number=1))]
    peer, peers_answer = min(
        (seconds(call, budget / 2, wait) for call in settings), key=lambda x: x[0]
    )
    match.check(answer, peers_answer)
    return ours, peer


def times(value):
    return f"{value:,.{1 if value < 20 else 0}f}×"


def ratio(ours, peer, target):
    return times(peer / ours) + " (missed)" * (peer < target * ours)
