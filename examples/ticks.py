"""Prints simulated trades as an exchange sends them: in bursts that share a time, with prices as text."""

import json

import numpy as np

TICK = 0.01

random = np.random.default_rng(7)
prices, now_ms = {"ACME": 182.10, "GLOBEX": 48.35}, 1_767_364_200_000
for trade in range(20_000):
    now_ms += int(random.exponential(300)) * int(random.random() < 0.6)
    symbol = str(random.choice(list(prices)))
    prices[symbol] += TICK * random.choice([-2, -1, 0, 1, 2], p=[0.03, 0.17, 0.6, 0.17, 0.03])
    print(json.dumps({"data": {"s": symbol, "t": trade, "p": f"{prices[symbol]:.2f}", "T": now_ms}}))
