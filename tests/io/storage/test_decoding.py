import pickle

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec

from dfuzzy.io.storage.decoding import DirectArray
from dfuzzy.io.storage.presence import insisting

VALUES = np.arange(2 * 9 * 10).reshape(2, 9, 10)
DIRECT = [
    {},
    {"dtype": "u1"},
    {"compressors": BloscCodec()},
    {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    {"zarr_format": 2},
    {"zarr_format": 2, "dtype": ">f4", "compressors": numcodecs.Blosc()},
]
OTHERS = [
    {"compressors": None},
    {"compressors": GzipCodec()},
    {"shards": (2, 8, 8)},
    {"serializer": BytesCodec(endian="big")},
    {"filters": TransposeCodec(order=(0, 2, 1))},
    {"zarr_format": 2, "order": "F"},
    {"zarr_format": 2, "filters": numcodecs.Delta("i2")},
]


def stored(path, **options):
    options = {"dtype": "i2", "chunks": (2, 4, 4), "fill_value": 7} | options
    array = zarr.create_array(path, shape=VALUES.shape, **options)
    array[:, :8] = VALUES[:, :8]  # the last row of chunks is missing
    return array, pickle.loads(pickle.dumps(insisting(array, DirectArray)))


@pytest.mark.parametrize("options", DIRECT + OTHERS, ids=str)
def test_it_reads_what_zarr_does(tmp_path, options):
    array, direct = stored(tmp_path, **options)
    whole = np.s_[:, 4:8, 0:4]
    assert direct[whole].flags.writeable == (options in OTHERS)
    parts = (
        np.s_[:, :4, 8:],
        np.s_[:, 8:, :4],
        np.s_[:, 1:5, :4],
        np.s_[:, :4:2, :4],
        np.s_[0, :4, :4],
    )
    for region in (whole, *parts, np.s_[:, :8, :4], np.s_[:, :0, :4]):
        np.testing.assert_array_equal(direct[region], array[region], strict=True)


@pytest.mark.parametrize("damaged", [b"", b"no zstd", numcodecs.Zstd().encode(b"short!")])
def test_a_damaged_chunk_is_an_error(tmp_path, damaged):
    _, direct = stored(tmp_path)
    (tmp_path / "c/0/0/0").write_bytes(damaged)
    with pytest.raises((RuntimeError, ValueError)):
        direct[:, :4, :4]
