"""xarray input: variables and feature dimensions become features, and the rest are samples."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from dfuzzy.io.assembly import Piece, assemble, take_features
from dfuzzy.io.frames import CLUSTER, check_free
from dfuzzy.io.masking import MASK
from dfuzzy.io.read.bands import band_attributes, by_number, matching_bands, with_band_labels
from dfuzzy.io.read.decoding import decoded
from dfuzzy.io.read.masks import on_grid_of
from dfuzzy.io.read.surroundings import frame_of, not_measured
from dfuzzy.io.request import Request, as_list, listing, locate
from dfuzzy.io.storage.chunks import lazy_blocks
from dfuzzy.io.table import Schema, Table

_USUAL_FEATURE_DIMS = {"band", "channel", "feature", "variable", "wavelength"}


def read_labelled(X: xr.DataArray | xr.Dataset, request: Request) -> Table:
    """Read a DataArray or a Dataset, without stacking it."""
    X = matching_bands(_as_dataset(X), request)
    names, picks = _variables(X, request)
    feature_dims = _feature_dims(X, names, request)
    widest = max((X.variables[name] for name in names), key=lambda variable: variable.ndim)
    sample_dims = tuple(dim for dim in widest.dims if dim not in feature_dims)
    check_free({CLUSTER} & set(sample_dims))  # the other names clash only in a stored result
    sizes = {dim: X.sizes[dim] for dim in sample_dims}
    _check_dims(X, names, sample_dims, feature_dims, request)

    variables = {name: X.variables[name] for name in names}
    row_bytes = sum(
        math.prod(v.sizes.get(dim, 1) for dim in feature_dims) * v.dtype.itemsize
        for v in variables.values()
    )
    pieces = []
    for name, variable in variables.items():
        own = [dim for dim in feature_dims if dim in variable.dims]
        loaded, nodata = _opened(X[name], sample_dims, row_bytes, request)
        if not set(sample_dims) <= set(variable.dims):
            loaded = loaded.set_dims({dim: X.sizes[dim] for dim in own} | sizes)
        axes = loaded.get_axis_num(sample_dims), loaded.get_axis_num(own)
        pieces.append(Piece(loaded.data, *axes, nodata))

    schema = Schema(
        sum(piece.width for piece in pieces),
        _feature_names(X, names, feature_dims),
        [str(name) for name in names],
        [str(dim) for dim in feature_dims],
    )
    sources = dict(request.columns)
    if isinstance(sources.get(MASK), xr.DataArray):
        sources[MASK] = on_grid_of(X, widest, sources[MASK])
    columns = {
        name: _column(name, source, X, sample_dims, row_bytes, request)
        for name, source in sources.items()
    }
    table = assemble(pieces, schema, frame_of(X, names, widest, sample_dims), columns, request)
    if picks is None or (request.expected and schema.names):
        return table
    dim = feature_dims[0]
    return take_features(table, locate(by_number(X, picks), X[dim].values, str(dim)))


def choices(X: xr.DataArray | xr.Dataset, request: Request) -> list[Any]:
    """What `features` can pick from: the variables, or the labels along a lone variable."""
    X, request = _as_dataset(X), replace(request, features=None)
    names, _ = _variables(X, request)
    if len(names) > 1 or len(dims := _feature_dims(X, names, request)) != 1:
        return [str(name) for name in names]
    labels = X[dims[0]].values
    return [x.item() if labels.dtype.kind in "iu" else str(x) for x in labels]


def _as_dataset(X: xr.DataArray | xr.Dataset) -> xr.Dataset:
    if isinstance(X, xr.Dataset):
        return X
    return with_band_labels(X).to_dataset(
        name="values" if X.name is None or X.name in X.coords else X.name
    )


def _variables(X: xr.Dataset, request: Request) -> tuple[list[Hashable], list[Any] | None]:
    """The variables to cluster, and the labels to pick along the feature dimension, if any."""
    others = not_measured(X) | request.not_features
    usable = [
        name
        for name, variable in X.data_vars.variables.items()
        if variable.ndim and variable.dtype.kind in "biuf" and name not in others
    ]
    available = list(X.variables)
    expected = request.expected
    wanted = None if request.features is None else as_list(request.features)
    picks = None
    if len(usable) == 1:
        spread_out = len(_feature_dims(X, usable, request, insist=False)) == 1
        if spread_out and wanted and not set(map(str, wanted)) & set(map(str, available)):
            wanted, picks = None, wanted
        if expected and expected.dims and len(expected.variables or ()) == 1:
            return usable, picks  # one array is matched by its labels, whatever it is called
    if expected and expected.variables:
        wanted = list(expected.variables)
    if wanted is not None:
        usable = [available[k] for k in locate(wanted, available, "variable")]
    if not usable:
        raise ValueError(f"the data has no numeric variable; it has {listing(available)}")
    return usable, picks


def _feature_dims(
    X: xr.Dataset, names: Sequence[Hashable], request: Request, insist: bool = True
) -> list[Hashable]:
    dims = list(dict.fromkeys(dim for name in names for dim in X.variables[name].dims))
    wanted = request.feature_dims
    if request.expected and request.expected.dims is not None:
        wanted = request.expected.dims
    if wanted is not None:
        numbered = dict(enumerate(dims)) | dict(enumerate(dims, -len(dims)))
        wanted = [numbered.get(dim, dim) for dim in as_list(wanted)]
        return [dims[k] for k in dict.fromkeys(locate(wanted, dims, "dimension"))]
    usual = [dim for dim in dims if str(dim).lower().removesuffix("s") in _USUAL_FEATURE_DIMS]
    if len(usual) == 1 and len(dims) > 1:
        return usual
    if len(dims) == 2 and request.expected and request.expected.variables is None:
        return dims[1:]  # as in the plain array that the model was fitted on
    if insist and (usual or len(names) == 1) and len(dims) > 1:
        raise ValueError(
            f"it is unclear which dimensions are features: set feature_dims to some of "
            f"{listing(dims)}, or to () if each value is a sample"
        )
    return []


def _check_dims(
    X: xr.Dataset,
    names: Sequence[Hashable],
    sample_dims: Sequence[Hashable],
    feature_dims: Sequence[Hashable],
    request: Request,
) -> None:
    """Only variables that were asked for by name are broadcast over samples that they lack."""
    chosen = request.features is not None or request.expected is not None
    for name in names:
        own = set(X.variables[name].dims) - set(feature_dims)
        if own != set(sample_dims) and not (chosen and own < set(sample_dims)):
            shapes = [f"{n}({', '.join(map(str, X.variables[n].dims))})" for n in names]
            raise ValueError(
                f"the variables lie on different dimensions: {listing(shapes)}; "
                "choose some with features, or name the extra dimensions in feature_dims"
            )


def _opened(
    array: xr.DataArray, sample_dims: Sequence[Hashable], row_bytes: int, request: Request
) -> tuple[xr.Variable, tuple[float, ...]]:
    """The values, as Dask blocks if they still lie in their file, and those that mark gaps."""
    variable, name = array.variable, repr(array.name)
    if variable.chunks is not None or variable._in_memory:
        data = variable.data
    else:
        preferred = variable.encoding.get("preferred_chunks", {})
        chunk_shape = [int(np.max(preferred.get(dim, 1))) for dim in variable.dims]
        axes = [axis for axis, dim in enumerate(variable.dims) if dim in sample_dims]
        data = lazy_blocks(variable, chunk_shape, axes, row_bytes, request.sizing(), name)
    data, nodata = decoded(data, band_attributes(array), variable.encoding)
    return xr.Variable(variable.dims, data), nodata


def _feature_names(
    X: xr.Dataset, names: Sequence[Hashable], feature_dims: Sequence[Hashable]
) -> list[str] | None:
    if len(names) == 1 and feature_dims and not any(dim in X.coords for dim in feature_dims):
        return None
    if len(names) == 1 and not feature_dims:
        return [str(names[0])]
    features = []
    for name in names:
        own = [dim for dim in feature_dims if dim in X.variables[name].dims]
        for labels in itertools.product(*(_labels(X, dim) for dim in own)):
            where = ",".join(labels)
            features.append(where if len(names) == 1 else f"{name}[{where}]" if own else str(name))
    return features


def _labels(X: xr.Dataset, dim: Hashable) -> list[str]:
    # 500 and 500.0 are one level, in either precision.
    values = X.get_index(dim)
    return [f"{dim}={x:.7g}" if values.dtype.kind == "f" else f"{dim}={x}" for x in values]


def _column(
    name: str,
    source: Any,
    X: xr.Dataset,
    sample_dims: tuple[Hashable, ...],
    row_bytes: int,
    request: Request,
) -> Any:
    """A column's array, with one axis for each sample dimension if it is labelled."""
    if isinstance(source, str):
        source = X[list(X.variables)[locate([source], X.variables, "variable")[0]]]
    if not isinstance(source, xr.DataArray):
        return source
    if extra := set(source.dims) - set(sample_dims):
        raise ValueError(
            f"{name} varies along {listing(extra)}, but the samples only along "
            f"{listing(sample_dims)}"
        )
    for dim in set(source.dims) & set(source.indexes) & set(X.indexes):
        if not source.indexes[dim].equals(X.indexes[dim]):
            if not X.indexes[dim].isin(source.indexes[dim]).all():
                raise ValueError(f"{name} lacks some of the data's {dim!r} labels; align it first")
            source = source.sel({dim: X[dim]})
    variable, nodata = _opened(source.rename(name), sample_dims, row_bytes, request)
    for value in nodata:
        variable = variable.where(variable != value)
    return variable.set_dims(sample_dims).data
