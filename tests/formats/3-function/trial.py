def loss(x, shape):
    for step in (1, 2):
        yield x * x * (2 if shape == "steep" else 1) + 1 / step
