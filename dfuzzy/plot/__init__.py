"""Pictures of a result, and a report with all of them. docs/reports.md shows how to use them."""

from dfuzzy.extras import require_extra

require_extra("plot", "matplotlib", "jinja2")

from dfuzzy.plot.centers import profiles  # noqa: E402
from dfuzzy.plot.charts import convergence, projection, selection, sizes  # noqa: E402
from dfuzzy.plot.maps import label_map, uncertainty_map  # noqa: E402
from dfuzzy.plot.page import report  # noqa: E402

__all__ = [
    "convergence",
    "label_map",
    "profiles",
    "projection",
    "report",
    "selection",
    "sizes",
    "uncertainty_map",
]
