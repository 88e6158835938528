import numpy as np


def normalised(rows):
    return (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-9)


def score(batch, weights):
    return float(np.tanh(normalised(batch) @ weights).sum())


dice = np.random.default_rng(1)
weights = dice.random((16, 4))
print(sum(score(dice.random((64, 16)), weights) for _ in range(15000)))
