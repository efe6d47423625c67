"""`auto` for two-sided residuals that hit no limit, from whole histories and numpy's own algebra."""

import math
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np


def stored(values):
    return np.array(values, np.float32).astype(float)


def running(mean, value, rate, count):
    return mean + max(rate, 1 / count) * (value - mean)


class Rhythm:
    def __init__(self, longest):
        self.longest, self.period = longest, 0
        self.values, self.marks, self.correlations = [], [0] * longest, [0] * (longest + 1)

    def remember(self, value, mark):
        self.values.append(float(stored(value)))
        self.marks.append(round(4 * min(max(mark, -5), 5)))
        if len(self.values) % 64:
            return
        merits = {0: 0}
        for lag in range(2, self.longest + 1):
            total = np.dot(self.marks[-64:], self.marks[-64 - lag : -lag])
            self.correlations[lag] += int(0.08 * (total - self.correlations[lag]))
            smooth = max(self.correlations[lag // 2], 0) if lag < 16 else 0
            if lag >= 4:
                merits[lag] = (self.correlations[lag] - smooth) * (1.15 if lag == self.period else 1)
        self.period = max(merits, key=merits.get)

    def echo(self, ahead, otherwise):
        if not self.period:
            return otherwise
        newest_first = self.values[: -self.longest - 1 : -1]
        cycles = newest_first[-ahead % self.period :: self.period][:8]
        return np.mean(cycles) if cycles else otherwise


class Calendar:
    """The usual label by the hour, and the loudness by the hour and the weekday."""

    def __init__(self):
        self.gains, self.means, self.evidence = np.array([0.4, 0.4]), np.zeros(2), np.zeros(2)
        self.cells, self.visits, self.seen, self.labels = defaultdict(float), defaultdict(float), defaultdict(int), {}
        self.latest = self.wait = 0

    def locate(self, time):
        if time is None:
            return []
        wait, self.latest = time - self.latest if self.latest else 0, time
        moment = datetime.fromtimestamp(time, UTC)
        cells = ["gap" if wait > 3 * self.wait > 0 else moment.hour, moment.strftime("%A")]
        self.wait += 0.05 * (min(wait, 3 * self.wait) - self.wait) if self.wait else wait
        return cells

    def weight(self, cell):
        return 1 if cell == "gap" else min(self.wait / (3600 if isinstance(cell, int) else 86_400), 1)

    def factor(self, cells):
        clues = np.array([self.cells[cell] for cell in cells] or self.means) - self.means
        return clues, math.exp(self.gains @ clues)

    def learn_label(self, hour, label):
        if self.wait > 600:
            self.seen[hour] += 1
            self.labels[hour] = running(self.labels.get(hour, 0), label, 0.2 * self.weight(hour), self.seen[hour])

    def learn_loudness(self, cells, clues, ratio, slowdown, count):
        weights = np.array([self.weight(cell) for cell in cells])
        for cell, weight, gain, clue in zip(cells, weights, self.gains, clues, strict=True):
            self.visits[cell] += weight
            alone = min(ratio * math.exp((gain - 1) * clue), 7)
            step = weight * max(0.01, 1.8 / (self.visits[cell] + 4)) * (alone - 1)
            self.cells[cell] += step
            for neighbour in (cell - 1, cell + 1) if isinstance(cell, int) else ():
                self.cells[neighbour % 24] += 0.3 * step
        self.means += weights * max(0.0025, 1 / (count + 20)) * clues
        self.evidence += weights * (clues**2 - 0.0005 * self.evidence)
        steps = weights * (min(ratio, 7) - 1) * clues / (self.evidence + 2 * slowdown)
        self.gains = np.clip(self.gains + steps, 0, 1)


class Outlook:
    def __init__(self):
        self.count = self.label = self.residual = self.before = self.bias = 0
        self.agreement = self.boldness = self.distance = self.lean = self.error = 0
        self.means, self.strides, self.errors, self.changes = np.zeros(3), np.zeros(2), np.zeros(3), np.zeros(2)
        self.gram, self.moments, self.coefficients = np.zeros((8, 8)), np.zeros(8), np.zeros(8)
        self.mix = np.array([0.06, 0.18, 0.46, 0.15, 0.15])
        self.season, self.error_season, self.calendar = Rhythm(336), Rhythm(96), Calendar()

    @property
    def usual(self):
        return 0.2 * self.errors[1] + 0.8 * self.errors[2]

    @property
    def by_residuals(self):
        return self.strides[1] < 0.55 * self.strides[0]

    def forecast(self, value, ahead, time):
        season = self.season.echo(ahead, 0) + (0 if self.by_residuals else self.means[2] - self.label)
        cells = self.calendar.locate(time)
        factor = self.calendar.factor(cells)[1]
        fast, medium, slow = self.means
        typical = self.calendar.labels.get(cells[0], medium) if cells else medium
        means = np.array([fast, typical, slow]) - self.label
        terms = stored([self.label - value, *means, self.bias, self.residual, season, self.before])
        fit = self.coefficients @ terms
        center = stored(fit * np.clip((self.agreement + 1) / (self.boldness + 1), 0, 1))
        relative = self.error_season.echo(ahead, 1), self.changes[0] / self.changes[1] if self.changes[1] else 1
        memories = stored(factor * np.array([*self.errors, *(self.errors[2] * np.array(relative))]))
        expected, signs = self.mix @ memories, np.zeros(7)
        if self.count:
            latest, typical, slow = np.array([self.label, typical, slow]) - value - center
            self.distance = running(self.distance, abs(slow), 0.01, self.count)
            signs[:2] = expected, factor * self.errors[2] - expected
            signs[2:5] = *np.clip([typical, -typical], 0, 7 * expected), abs(latest) / 2
            signs[5] = 3 * factor * self.lean / ahead**0.5
            signs[6] = 0.75 * expected * np.clip(-slow / (self.distance or 1), -3, 3)
        return SimpleNamespace(
            value=value,
            terms=terms,
            center=center,
            memories=memories,
            signs=stored(signs),
            fit=stored(fit),
            factor=factor,
            cells=cells,
        )

    def learn(self, memo, residual, delay, slowdown):
        self.count = count = self.count + 1
        clues, scale = self.calendar.factor(memo.cells)
        usual = self.usual * scale
        size = max(abs(residual - memo.center), 2 * usual, 0.2 * np.linalg.norm(memo.terms))
        if count > delay and size:
            weighted = memo.terms / (size * max(usual, 0.05 * size))
            self.gram = 0.997 * self.gram + np.outer(weighted, memo.terms)
            self.moments = 0.997 * self.moments + weighted * residual
            unit = max(usual, abs(residual - memo.center) / 2, abs(memo.fit) / 4) or 1
            self.agreement = 0.9995 * self.agreement + memo.fit * residual / unit**2 / delay
            self.boldness = 0.9995 * self.boldness + memo.fit**2 / unit**2 / delay
        if count % 8 == 0:
            ridge = np.diag(delay + 1e-6 * np.diag(self.gram))
            self.coefficients = np.linalg.solve(self.gram + ridge, self.moments)
        self.learn_level(memo.value + residual, residual)
        if memo.cells:
            self.calendar.learn_label(memo.cells[0], self.label)

        fitted = count > 2 * delay + 8
        signed, expected = residual - (memo.center if fitted else self.bias), self.mix @ memo.memories
        if count > delay and expected:
            step = 0.08 / math.sqrt(slowdown) * (min(abs(signed) / expected, 7) - 1)
            self.mix = self.mix * (1 + step * (np.minimum(memo.memories / expected, 7) - 1)) + 0.08 * 0.0004
            self.mix /= self.mix.sum()
        if fitted and expected and memo.cells:
            ratio = abs(signed) / expected * memo.factor / scale
            self.calendar.learn_loudness(memo.cells, clues, ratio, slowdown, count)
        signed /= scale
        self.changes += np.maximum([0.04, 0.001], 1 / count) * (abs(signed - self.error) - self.changes)
        self.error, self.lean, error = signed, running(self.lean, signed, 0.1, count), abs(signed)
        self.errors += np.maximum([0.4, 0.08, 0.001], 1 / count) * (error - self.errors)
        ratio, mark = (min(error / self.errors[2], 7), error / self.errors[1] - 1) if self.errors[1] else (0, 0)
        self.error_season.remember(0.75 * self.error_season.echo(1, ratio) + 0.25 * ratio, mark)

    def learn_level(self, label, residual):
        if self.count == 1:
            self.label, self.residual, self.bias, self.means[:] = label, residual, residual, label
        changes = np.array([label - self.label, residual - self.residual])
        self.strides = running(self.strides, abs(changes), 0.02, self.count)
        source = int(self.by_residuals)
        swing = (label - self.means[2], residual - self.bias)[source]
        change = (label - self.means[0], changes[1])[source]
        self.season.remember(swing, change / (self.strides[source] or 1))
        self.label, self.residual, self.before = label, residual, self.residual
        self.means += np.maximum([0.4, 0.1, 0.008], 1 / self.count) * (label - self.means)
        self.bias = running(self.bias, residual, 0.02, self.count)


class Track:
    def __init__(self, sign, miss_rate):
        self.sign, self.miss_rate = sign, miss_rate
        self.rarity = math.sqrt(np.clip(0.05 / miss_rate, 1, 10))
        self.debt = self.burst = self.radius = self.mean = self.unit = self.lead = self.usual_loss = 0
        self.weights, self.wild = np.zeros(7), []

    def issue(self, memo, usual, age, delay, slowdown, furthest):
        forecast = np.clip(self.sign * memo.center + self.weights @ memo.signs, -furthest, furthest)
        surge = max(self.burst - delay, 0)
        slowdown += surge / 50
        trust = np.clip(0.65 + self.lead, 0, 1) if self.lead else 0
        tolerated = 2 + 2 * surge + min(0.007 * self.rarity**0.5 * min(age / 3000, 1) * age, 8 + 2 * delay)
        owed = (0.005 if self.debt > 0 else 0.012) * self.debt + 0.12 * max(self.debt - tolerated, 0)
        pressure = owed * self.rarity**0.5 / slowdown
        margin = 2 * (trust * usual + (1 - trust) * self.unit) * math.sinh(pressure)
        return trust * forecast + (1 - trust) * self.radius + margin, forecast, self.radius

    def learn(self, memo, radii, score, age, delay, usual_delay, slowdown):
        rate, (published, forecast, plain) = self.miss_rate, radii
        self.wild.append(abs(score - self.mean) > 10 * self.unit)
        believed = not self.unit or sum(self.wild[-delay - 2 :]) == delay + 2
        limit = math.inf if believed else 10 * self.unit
        offset = np.clip(score - self.mean, -limit, limit)
        self.mean = running(self.mean, self.mean + offset, 0.005, age)
        self.unit = running(self.unit, abs(offset), 0.005, age) if age > 1 else 0
        if age - delay >= round(1 / rate) - 1:
            aim = rate * (1 - 0.15 * (1 - rate) / (1 + (age / 1200) ** 2))
            self.debt = max(self.debt + (score > published) - aim, -5 * usual_delay)
            self.burst = max(self.burst - rate / 4, min(delay, 4 * self.debt))
        if age - delay <= 20:
            quantile = math.log(1 / rate - 1, 4)
            self.radius = self.mean + quantile * self.unit
            self.weights[:2] = stored([quantile, 0.15 * quantile])
            return

        slowdown += max(self.burst - usual_delay, 0) / 50
        step = 0.06 * math.sqrt(1 + 1000 / age) * self.rarity / slowdown
        slopes = (score > np.array([forecast, plain])) - rate
        if memo.signs.any():
            size = (0.015 + 0.125 / (1 + age / 250)) * self.rarity**0.5 / slowdown
            expected, length = memo.signs[0], np.linalg.norm(memo.signs)
            miss = np.clip(0.44 + (score - forecast) / expected, 0, 1) if expected > size * length else score > forecast
            self.weights += size * (miss - rate) * memo.signs / length
            self.weights = stored(np.maximum(self.weights, [-np.inf, -np.inf, 0, 0, 0, -np.inf, -np.inf]))
            self.weights[1] = self.weights[:2].min()
        moved = self.radius + step * slopes[1] * self.unit
        self.radius = np.clip(moved, self.mean - self.unit / rate, self.mean + self.unit / rate)

        losses = slopes * (score - np.array([forecast, plain]))
        least = min(*losses, 300 * self.usual_loss or math.inf)
        self.usual_loss = running(self.usual_loss, least, 0.005, age - delay - 20)
        evidence = np.clip((losses[1] - losses[0]) / self.usual_loss, -300, 300)
        self.lead = np.clip(0.9985 * self.lead + 0.0015 * 3 * evidence / slowdown, -4, 4)

    def confine(self, largest):
        self.radius, self.mean = np.clip([self.radius, self.mean], -largest, largest)
        self.unit, self.usual_loss = min(self.unit, largest / 2), min(self.usual_loss, largest / 10)
        self.lead = -0.65


def bounds(values, labels, due, level, times=None):
    """Lower and upper bounds, when label `i` is known at row `due[i]`; and how often it started afresh."""
    outlook, tracks = Outlook(), [Track(sign, (1 - level) / 2) for sign in (1, -1)]
    issued, residuals, ages, restarts, usual_delay, slowdown = [], [], [], 0, 0, 1
    reviews = [0, 12, 24, 48, 96, 192, *range(384, len(values), 384)]
    for now, value in enumerate(values):
        while due[len(residuals)] <= now:
            age = len(residuals) + 1
            (memo, radii), delay = issued[age - 1], age - ages[age - 1]
            residuals.append(labels[age - 1] - memo.value)
            usual_delay = running(usual_delay, delay, 0.05, age)
            slowdown = usual_delay**0.4 + (usual_delay - 1) / 50
            outlook.learn(memo, residuals[-1], delay, slowdown)
            for track, own in zip(tracks, radii, strict=True):
                track.learn(memo, own, track.sign * residuals[-1], age, delay, usual_delay, slowdown)
            if age in reviews:
                largest = np.abs(residuals[reviews[reviews.index(age) - 1] :]).max()
                if outlook.usual > 2 * largest:
                    outlook, restarts = Outlook(), restarts + 1
                    for track in tracks:
                        track.confine(largest)
        ages.append(age := len(residuals))
        memo = outlook.forecast(value, now + 1 - age, None if times is None else times[now])
        since = [0, *(review for review in reviews if review <= age)][-2]
        furthest = 2 * np.abs(residuals[since:]).max(initial=0)
        radii = [track.issue(memo, outlook.usual, age, usual_delay, slowdown, furthest) for track in tracks]
        issued.append((memo, radii))
    above, below = np.array([[own[0] for own in radii] for _, radii in issued]).T
    middle = values + (above - below) / 2
    return np.minimum(values - below, middle), np.maximum(values + above, middle), restarts
