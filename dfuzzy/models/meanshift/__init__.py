"""Mean shift: the estimator, its climbs, its search for modes and its summaries."""

from dfuzzy.models.meanshift.model import MeanShift

__all__ = ["MeanShift"]
