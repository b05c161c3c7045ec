"""The compiled training loop. `hpsearch.nn.backprop` is the same mathematics in plain NumPy.

From the bottom up: `vectors` and `matrices` add SIMD types to Numba; `tiles` and `product`
multiply matrices, and `lookup` stands in for the first product; `units`, `losses` and `update` are
the other steps of a batch; `passes` takes them through the layers; and `epoch` is the one entry
point that strings the passes together, for a `team` of threads. `rng` shuffles, and `warp` distorts
images. Nothing here checks bounds: `hpsearch.nn.layout` sizes the memory, and
`hpsearch.nn.loading` lists what must be loaded.
"""
