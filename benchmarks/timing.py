"""Times a call, alone or beside its peer."""

import time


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
    return f"{float(f'{duration * 1e3:.3g}'):,.12g} ms"


def once(call):
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


def best_batch(settings, budget, wait):
    """Batch sizes rise until they are clearly slower. A run of seconds needs no repeating."""
    trials = []
    for call in settings:
        trials.append((*once(lambda call=call: (call(), wait())[0]), call))
        best, answer, chosen = min(trials, key=lambda x: x[0])
        if trials[-1][0] > 1.3 * best:
            break
    return (best, answer) if best > 1 else seconds(chosen, budget, wait)


def race(match, wait=lambda: None, budget=0.6):
    """Our time, and the best of the peer's settings. Raises if the answers differ."""
    ours, answer = seconds(match.ours, budget, wait)
    settings = match.peers
    if match.warm_up:  # The peer takes minutes, so a short run warms it up for a single full one.
        match.warm_up()
        peer, peers_answer = once(settings[0])
        peer *= match.repeats
    elif len(settings) > 2:
        peer, peers_answer = best_batch(settings, budget / 2, wait)
    else:
        each = (seconds(call, budget / 2, wait) for call in settings)
        peer, peers_answer = min(each, key=lambda x: x[0])
    match.check(answer, peers_answer)
    return ours, peer


def times(value):
    return f"{value:,.{1 if value < 20 else 0}f}×"


def ratio(ours, peer, target):
    return times(peer / ours) + " (missed)" * (peer < target * ours)
