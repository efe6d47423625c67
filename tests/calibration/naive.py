"""Each method for one track, written from its formula with lists and no care for speed."""

import math
from collections import deque
from statistics import NormalDist, pstdev

import numpy as np


def clip(number, most):
    return min(max(number, -most), most)


def slowdown(delay):
    return math.sqrt(delay) + (delay - 1) / 20


def quantile(scores, miss_rate):
    rank = max(1, math.ceil((len(scores) + 1) * (1 - miss_rate) - 1e-9))
    return sorted(scores)[rank - 1] if rank <= len(scores) else math.inf


class Method:
    def __init__(self, settings, miss_rate):
        self.settings, self.step, self.a, self.t = settings, settings.step, miss_rate, 0
        self.warmup = round(1 / miss_rate - 1) if settings.warmup is None else settings.warmup
        self.scores = deque(maxlen=settings.window or self.default_window())

    def default_window(self):
        return max(100, round(20 / self.a))


class Aci(Method):
    p = q = unit = surprise = debt = middle = 0.0

    def default_window(self):
        return 100

    @property
    def range(self):
        return max(self.scores) - min(self.scores)

    def issue(self, weight):
        return self.q, None

    def learn(self, score, radius, note, delay, weight):
        self.t += 1
        self.scores.append(score)
        self.score, self.radius, self.note, self.delay = score, radius, note, delay
        self.excess = (score > radius) - self.a
        self.young = self.warmup and self.t - delay < (self.warmup if self.step else max(self.warmup, 100))
        if not self.young:
            self.move()
        elif self.t >= self.warmup and ((self.t - self.warmup) % 16 == 0 or score > radius):
            self.p = self.q = min(quantile(self.scores, self.a), max(self.scores))
            self.middle = min(quantile(self.scores, 0.5), max(self.scores))
            self.unit = abs(self.q - self.middle)

    def move(self):
        self.q = self.p = self.p + (self.step or self.own_step()) * self.excess

    def own_step(self, pace=1):
        distance, slower = abs(self.score - self.radius), slowdown(self.delay)
        unit = self.unit or (distance if distance < math.inf else 0)
        step, believable = pace * 0.1 * unit / slower, 4 * unit * (1 + self.surprise)
        owed, self.debt = self.debt / (5 * slower), max(self.debt + self.excess, -5 * slower)
        taken = distance if owed > 1 and self.surprise > 2 else min(distance, believable)
        self.surprise = 2 * self.surprise + 1 if distance > believable else 0.8 * self.surprise
        if distance < math.inf:
            self.unit = unit + (taken - unit) / 30
        if owed > 3:
            self.unit = max(self.unit, unit * (1 + max(self.excess, 0) / (30 * slower)))
        if owed > 1:
            return min(step * owed, max(step, unit / slower)) if self.excess > 0 else step / owed**2
        stranded = self.p - max(self.scores) - 2 * self.range
        return max(step, 0.02 * stranded / self.a) if self.excess < 0 else step

    def deviation(self):
        distance = clip((self.score - self.middle) / self.unit, 4) if self.unit else 0
        self.middle = min(max(self.middle + distance * self.unit / 100, min(self.scores)), max(self.scores))
        return distance


class Cop(Aci):
    def move(self):
        factor = {"range": self.range, "constant": 1, "decaying": self.t**-0.6}[self.settings.schedule]
        eta = self.step * factor if self.step else self.own_step()
        self.q = self.p = self.p + eta * self.excess
        if len(self.scores) == self.scores.maxlen:
            surplus = self.cdf(self.p) - (1 - self.a)
            error = 2 * math.sqrt(self.a * (1 - self.a) / len(self.scores)) * self.settings.cautious
            self.q -= self.settings.hint * eta * math.copysign(max(abs(surplus) - error, 0), surplus)

    def cdf(self, point):
        if self.settings.cdf == "empirical":
            return np.mean(np.array(self.scores) <= point)
        bandwidth = 1.06 * pstdev(self.scores) * len(self.scores) ** -0.2
        return np.mean([NormalDist(score, bandwidth).cdf(point) for score in self.scores])


class SfOgd(Aci):
    squares = 0.0

    def learn(self, score, radius, *rest):
        self.squares += ((score > radius) - self.a) ** 2
        super().learn(score, radius, *rest)

    def move(self):
        root = math.sqrt(self.squares)
        eta = self.step / root if self.step else self.own_step(min(2, 4 / root * slowdown(self.delay)))
        self.q = self.p = self.p + eta * self.excess


class DecayOgd(Aci):
    def move(self):
        decay = self.t**-0.6
        eta = self.step * decay if self.step else self.own_step(min(2, 30 * decay * slowdown(self.delay)))
        self.q = self.p = self.p + eta * self.excess


class Eci(Aci):
    def move(self):
        eta = self.step * self.range if self.step else self.own_step()
        x = self.score - self.radius if self.step else clip((self.score - self.radius) / self.unit, 50)
        sigmoid = 1 / (1 + math.exp(-x))
        self.p += eta * self.excess
        self.q = self.p + eta * x * sigmoid * (1 - sigmoid)


class Pid(Aci):
    total = last = squares = products = 0.0

    def move(self):
        own = self.own_step()
        self.p += (self.step * self.range if self.step else own) * self.excess
        self.total += self.excess
        scale = min(self.unit, self.range)
        gain = scale / slowdown(self.delay) if self.settings.gain is None else self.settings.gain
        angle = self.total * math.log(self.t + 1) / (self.settings.saturation * (self.t + 1))
        integral = math.inf if angle >= math.pi / 2 else gain * math.tan(max(angle, -1.5))
        newest = self.deviation()
        self.squares = 0.995 * self.squares + newest**2
        self.products, self.last = 0.995 * self.products + newest * self.last, newest
        self.q = self.p + integral + clip(self.products / (self.squares + 1), 1) ** self.delay * newest * scale


class Lqt(Aci):
    def __init__(self, settings, miss_rate):
        super().__init__(settings, miss_rate)
        self.theta, self.phi = np.zeros(settings.lags), np.zeros(settings.lags)

    def issue(self, weight):
        scale = 1 if self.step or not self.scores else min(self.unit, self.range)
        return self.p + scale * (self.theta @ self.phi), self.phi

    def learn(self, score, *rest):
        super().learn(score, *rest)
        self.phi = np.array([score if self.step else self.deviation(), *self.phi[:-1]])

    def move(self):
        super().move()
        self.theta = self.theta + (self.step or 0.05 / slowdown(self.delay)) * self.excess * self.note


class Window(Method):
    def issue(self, weight):
        return quantile(self.scores, self.a), None

    def learn(self, score, radius, note, delay, weight):
        self.t += 1
        self.scores.append(score)


class Split(Window):
    def learn(self, score, *rest):
        self.t += 1
        if self.t <= self.scores.maxlen:
            self.scores.append(score)


class Weighted(Method):
    def issue(self, weight):
        aged = [(s, w * self.settings.decay**age) for age, (s, w) in enumerate(reversed(self.scores), 1)]
        total, mass = weight + sum(w for _, w in aged), 0
        for score, each in sorted(aged):
            mass += each
            if mass >= (1 - self.a) * total * (1 - 1e-12):
                return score, None
        return math.inf, None

    def learn(self, score, radius, note, delay, weight):
        self.t += 1
        self.scores.append((score, weight))


class AciAlpha(Window):
    offset = 0.0

    def issue(self, weight):
        rate = self.a + self.offset
        return math.inf if rate <= 1 / (len(self.scores) + 1) else quantile(self.scores, rate), rate

    def learn(self, score, radius, rate, delay, weight):
        super().learn(score, radius, rate, delay, weight)
        if self.t - delay >= self.warmup:
            step = self.step or 0.05 * self.a / slowdown(delay)
            self.offset += step * (self.a - (score > radius or rate >= 1))
            self.offset = self.offset if self.step else min(self.offset, 3 * self.a)


class Dtaci(Window):
    def __init__(self, settings, miss_rate):
        super().__init__(settings, miss_rate)
        self.rates, self.weights = np.full(8, miss_rate), np.full(8, 1 / 8)

    def issue(self, weight):
        return quantile(self.scores, self.weights @ self.rates), self.rates

    def learn(self, score, radius, rates, delay, weight):
        beta = (1 + sum(past >= score for past in self.scores)) / (len(self.scores) + 1)
        super().learn(score, radius, rates, delay, weight)
        if self.t - delay < self.warmup:
            return
        a, slower = self.a, 1 if self.step else slowdown(delay)
        eta = math.sqrt(3 / 500 * (math.log(8 * 500) + 2)) / (a * (1 - a)) / slower
        weights = self.weights * np.exp(-eta * (a * (beta - rates) - np.minimum(0, beta - rates)))
        self.weights = 0.999 * weights / weights.sum() + 0.001 / 8
        self.rates = self.rates + (self.step or 0.01 * a / slower) * 2 ** np.arange(8) * (a - (beta <= rates))
        self.rates = self.rates if self.step else np.minimum(self.rates, 4 * a)


def radii(settings, miss_rate, scores, delay, weights):
    """The radius published for each score; infinite during the warm-up."""
    method = globals()[settings.name.title().replace("-", "")](settings, miss_rate)
    issued, published = [], []
    for now in range(len(scores)):
        if (known := now - delay) >= 0:
            method.learn(scores[known], *issued[known], min(delay, known + 1), weights[known])
        issued.append(method.issue(weights[now]))
        published.append(issued[-1][0] if method.t >= method.warmup else math.inf)
    return np.array(published)
