"""The one distance kernel: squared L2 distances, a tile at a time, in bounded memory."""

from glyphaudit.metrics.kernel.points import Points, PointsLike
from glyphaudit.metrics.kernel.sharding import map_blocks, spans
from glyphaudit.metrics.kernel.tiles import Tile, reduce_rows

__all__ = ["Points", "PointsLike", "Tile", "map_blocks", "reduce_rows", "spans"]
