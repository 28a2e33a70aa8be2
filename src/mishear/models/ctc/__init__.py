"""Models that are read by connectionist temporal classification."""

from mishear.models.ctc.model import CtcModel

__all__ = ["CtcModel"]
