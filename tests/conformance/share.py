"""Which part of a large suite a run takes."""

import random


class Share:
    def __init__(self, config):
        self.is_everything = config.getoption("everything")
        self.seed = config.getoption("seed")
        self.thinning = config.getoption("thin")
        self.most_samples = config.getoption("samples") or (None if self.is_everything else 3)

    def takes(self, name, one_in):
        draw = random.Random(f"{self.seed} {name}").random()
        return self.is_everything or draw * one_in * self.thinning < 1

    def of(self, samples):
        """Numbered as in the whole list, so that a failure can be found again."""
        numbered = list(enumerate(samples))
        if self.most_samples is None or len(numbered) <= self.most_samples:
            return numbered
        return random.Random(self.seed).sample(numbered, self.most_samples)
