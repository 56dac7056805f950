"""The copy detector: which images are a train image or a part of one, perhaps moved, flipped, turned or degraded?"""

from glyphaudit.metrics.copies.calibration import Calibration, calibrate, memorization_rate
from glyphaudit.metrics.copies.detector import CopyDetector
from glyphaudit.metrics.copies.matches import Matches

__all__ = ["Calibration", "CopyDetector", "Matches", "calibrate", "memorization_rate"]
