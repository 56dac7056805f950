"""The one distance kernel: squared L2 distances, a tile at a time, in bounded memory.

`points` reads the inputs and `arithmetic` multiplies them. `tiles` visits every pair. `search` visits only the pairs
that may lie within a limit, skipping the others with the help of a `sketch`. `sharding` spreads blocks of rows over
threads and ranks.
"""

from glyphaudit.metrics.kernel.points import Points, PointsLike
from glyphaudit.metrics.kernel.sharding import map_blocks, spans
from glyphaudit.metrics.kernel.tiles import Tile, reduce_rows

__all__ = ["Points", "PointsLike", "Tile", "map_blocks", "reduce_rows", "spans"]
