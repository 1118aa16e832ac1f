"""What changes times in every format. They are whole numbers of any unit."""

import itertools

JITTER = 0.01


class Jitter:
    """A clock that runs up to 1% fast or slow, anew in each of many stretches. All hosts share it,
    so whatever came first still does."""

    STRETCHES = 200

    def __init__(self, start, end, rng):
        self.start, self.length = start, (end - start) // self.STRETCHES + 1
        self.rates = [rng.uniform(-JITTER, JITTER) for _ in range(self.STRETCHES)]
        self.gains = [0, *itertools.accumulate(rate * self.length for rate in self.rates)]

    def gain(self, time):
        stretch, into = divmod(max(time - self.start, 0), self.length)
        if stretch >= self.STRETCHES:
            return self.gains[-1]
        return self.gains[stretch] + self.rates[stretch] * into


def shortened(duration, rng, tick=1):
    """A kernel's own share of the jitter, which cannot make it overlap the next."""
    return duration - round(duration * rng.uniform(0, JITTER) / tick) * tick


def pieces(start, duration, count, tick=1):
    """The starts and durations of `count` pieces, or of as many as the clock can tell apart."""
    ticks = duration // tick
    count = max(min(count, ticks), 1)
    cuts = [start + ticks * i // count * tick for i in range(count)] + [start + duration]
    return [(first, end - first) for first, end in itertools.pairwise(cuts)]
