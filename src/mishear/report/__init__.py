"""HTML, tables and plots from stored results."""

from typing import TYPE_CHECKING

from mishear.lazy import lazy_names

if TYPE_CHECKING:
    from mishear.report.run import write_report

__all__ = ["write_report"]
__getattr__, __dir__ = lazy_names(__name__)
