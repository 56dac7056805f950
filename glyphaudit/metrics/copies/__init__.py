"""The copy detector: which samples are a train image, perhaps moved, flipped, turned, zoomed or degraded?"""

from glyphaudit.metrics.copies.calibration import Calibration, calibrate
from glyphaudit.metrics.copies.detector import CopyDetector, memorization_rate
from glyphaudit.metrics.copies.matches import Matches

__all__ = ["Calibration", "CopyDetector", "Matches", "calibrate", "memorization_rate"]
