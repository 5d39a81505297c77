"""The tuned numbers that several stages share, and the sizes of the samples."""

FEW_ROWS = 10  # fewer rows are no group: their spread is known to a quarter at best
RIVALS = 4  # tries that a search is allowed in a row, and local minima that it passes on
SAMPLE_STEPS = 100  # on a sample; a fit that needs more is crossing a plain, where they gain little
CROWD = 100  # more clusters are seeded all at once, and their local minima are past counting
MOST_COSTED = 10_000  # clusters, where a pass keeps the cost of a row in each
ROUGH = 3e-3  # a tolerance in standard deviations, about the error of the largest sample

_ROWS_PER_CLUSTER = 64  # which place its centre to an eighth of its radius
_SAMPLED = 8  # one row in this many, so that ten steps on the sample cost about one pass
_OWN_SAMPLE = 2**15  # rows; a pass over fewer takes no longer than arranging it
_LARGEST_SAMPLE = 2**17  # rows; more save a pass too seldom to pay
_CACHED_VALUES = 2**22  # a sample of wide rows is cut to this, to stay in the processor's cache
_MOST_VALUES = 2**26  # half a gigabyte, for the very widest
_LEAST_CORESET = _OWN_SAMPLE // _SAMPLED
_LEAST_STRIDE = 32  # so that all the steps on the large sample cost about one pass in memory
_LARGE_SAMPLE_BYTES = 2**26  # a few million narrow rows, whose one leap lands within 1e-4
SEARCH_STEPS = 64  # about what one swap search makes


def sample_size(n_rows: int, n_features: int, n_clusters: int) -> int:
    """How many rows the opening pass draws."""
    least = min(max(n_clusters * _LEAST_CORESET, _OWN_SAMPLE // 2), _OWN_SAMPLE)
    size = n_rows if n_rows <= _OWN_SAMPLE else max(n_rows // _SAMPLED, least)
    wide = min(max(_CACHED_VALUES // n_features, 2 * _LEAST_CORESET), _MOST_VALUES // n_features)
    # Thousands of wide clusters get fewer rows each, and the passes do more of the work.
    each = min(max(_MOST_VALUES // (n_features * n_clusters), FEW_ROWS), _ROWS_PER_CLUSTER)
    each = each if n_clusters > CROWD else _ROWS_PER_CLUSTER
    return max(min(size, _LARGEST_SAMPLE, wide), each * n_clusters)


def large_sample_stride(n_rows: int, row_bytes: int, n_sampled: int, memory: int) -> int | None:
    """One row in how many the large sample takes; None if it would be no larger than the other."""
    # A power of two, so that the memory that happens to be free seldom changes the sample.
    room = min(_LARGE_SAMPLE_BYTES, 2 ** (memory.bit_length() - 4))
    stride = max(_LEAST_STRIDE, -(-n_rows * row_bytes // room))
    return stride if n_rows // stride > n_sampled else None


def coreset_size(n_rows: int, n_clusters: int) -> int:
    """How many of them the searches for seeds use: together, these cost about one pass."""
    affordable = min(n_rows // (RIVALS * SEARCH_STEPS), _LARGEST_SAMPLE // _SAMPLED)
    return max(_LEAST_CORESET, _ROWS_PER_CLUSTER * n_clusters, affordable)
