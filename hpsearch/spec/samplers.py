"""The samplers that a study can name. A new one is a file in `search/samplers/` and a line here."""

from typing import NamedTuple


class SamplerEntry(NamedTuple):
    path: str
    """The class, as `module:name`. It is imported only when a search needs it."""
    walks_grid: bool = False
    """Whether its trials are the cells of the space's grid, whose size is then the budget."""


SAMPLERS = {
    "auto": SamplerEntry("hpsearch.search.samplers.auto:AutoSampler"),
    "gp": SamplerEntry("hpsearch.search.samplers.gp.sampler:GPSampler"),
    "grid": SamplerEntry("hpsearch.search.samplers.grid:GridSampler", walks_grid=True),
    "random": SamplerEntry("hpsearch.search.samplers.random:RandomSampler"),
    "tpe": SamplerEntry("hpsearch.search.samplers.tpe:TPESampler"),
}
