"""Many clusters beside the specialists: python -m benchmarks.embeddings [--full] [PART ...]

The real sets need no inference: the token embeddings of two models on the Hugging Face hub, and
Debian's dataset-fashion-mnist. `--data` names a folder of .npy files to use in their place.
"""

import argparse
import gzip
import importlib
import tempfile
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from superkmeans import SuperKMeans

from benchmarks.common import Table, best, mixture, once, per_iteration, shape, textbook, workers
from dfuzzy import FuzzyCMeans, KMeans

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
TOKENS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight"),
    "gpt2": ("openai-community/gpt2", "wte.weight"),
}


def real_sets(folder):
    if folder:
        return {file.stem: np.load(file) for file in sorted(Path(folder).glob("*.npy"))}
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    pixels = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16)
    sets = {"fashion": pixels.reshape(-1, 784).astype(np.float32)}
    for name, (model, tensor) in TOKENS.items():
        with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
            sets[name] = file.get_tensor(tensor)
    return sets


def peers():
    return importlib.import_module("benchmarks.peers")  # only some parts need those installed


def inertia(X, centers, labels):
    parts = (slice(at, at + 4096) for at in range(0, len(X), 4096))
    return float(sum(((X[x] - centers[labels[x]]) ** 2).sum(dtype=float) for x in parts))


def flat_labels(X, centers):
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(centers)
    return index.search(X, 1)[1][:, 0]


def super_kmeans(X, count, **options):
    options = {"hierarchical": False, "iters": 25, "sampling_fraction": 1.0} | options
    return SuperKMeans(count, X.shape[1], **options)


def faiss_centers(X, count, n_iter):
    model = faiss.Kmeans(X.shape[1], count, niter=n_iter, max_points_per_centroid=len(X))
    model.cp.min_points_per_centroid = 1
    model.train(X)
    return model.centroids


def fits(sets, args):
    table = Table(
        "A default KMeans fit beside 25 flat iterations of SuperKMeans; then predict. Seconds",
        *("Data", "Shape", "dfuzzy", "Passes", "SuperKMeans", "Ratio", "Inertia, ours / theirs"),
        *("predict", "faiss", "SuperKMeans", "Ratio"),
    )
    for count in args.clusters:
        for name, X in sets.items():
            if count > 4096 and not args.full and X is not smallest(sets):
                continue
            model, peer = KMeans(count, random_state=0), super_kmeans(X, count)
            ours, (theirs, centers) = once(lambda m=model, X=X: m.fit(X))[0], train(peer, X)
            assign, labels = once(lambda p=peer, X=X, c=centers: p.assign(X, c))
            flat = once(lambda X=X, c=centers: flat_labels(X, c))[0]
            predict = best(lambda m=model, X=X: m.predict(X), 2, 0.3)
            table.add(
                *(name, shape(*X.shape, count), ours, model.n_passes_, theirs, theirs / ours),
                f"{model.inertia_ / inertia(X, centers, labels):.4f}",
                *(predict, flat, assign, min(flat, assign) / predict),
            )


def train(peer, X):
    return once(lambda: peer.train(X))


def smallest(sets):
    return min(sets.values(), key=np.size)


def curve(sets, args):
    table = Table("Time against inertia", "Data", "Shape", "Method", "Seconds", "Inertia / default")
    for name, X in sets.items():
        for count in args.clusters if args.full else args.clusters[1:2] * (X is smallest(sets)):
            ways = {
                f"dfuzzy, tol={tol:g}": lambda tol=tol, X=X, count=count: (
                    KMeans(count, tol=tol, random_state=0).fit(X).cluster_centers_.astype("f")
                )
                for tol in (1e-4, 1e-2, 1e-5)
            }
            for label, options in {
                "hierarchical": {"hierarchical": True, "iters": 10},
                "10 iterations": {"iters": 10},
                "25 iterations": {},
            }.items():
                peer = super_kmeans(X, count, **options)
                ways[f"SuperKMeans, {label}"] = lambda peer=peer, X=X: peer.train(X)
            for n in (10, 25):
                ways[f"faiss, {n} iterations"] = lambda n=n, X=X, k=count: faiss_centers(X, k, n)
            default = None
            for method, fit in ways.items():
                seconds, centers = once(fit)
                found = inertia(X, centers, flat_labels(X, centers))
                default = default or found
                table.add(name, shape(*X.shape, count), method, seconds, f"{found / default:.4f}")


def fuzzy(sets, args):
    table = Table(
        "A default FuzzyCMeans fit",
        *("Data", "Shape", "m", "Seconds", "Passes", "In plain passes", "Warnings"),
        "Objective / a long fit's",
    )
    for count in (128, 1024):
        for name, X in sets.items():
            if count > 128 and not args.full and X is not smallest(sets):
                continue
            model = FuzzyCMeans(count, random_state=0)
            seconds = once(lambda model=model, X=X: model.fit(X))[0]
            start, m = model.cluster_centers_, model.m_
            long = FuzzyCMeans(count, m=m, init=start, tol=0, max_iter=100 if args.full else 25)
            plain = per_iteration(textbook(FuzzyCMeans(m=m), X, start), 3, repeats=0)
            table.add(
                *(name, shape(*X.shape, count), f"{m:.3f}", seconds, model.n_passes_),
                *(seconds / plain, ", ".join(model.diagnostics_) or "none"),
                f"{model.objective_ / long.fit(X).objective_:.4f}",
            )


def fuzzy_passes(sets, args):
    table = Table("An FCM pass in float32, ms", "Shape", "dfuzzy", "Fastest peer", "Its", "Ratio")
    for n_features, count in [(128, 16), (128, 128), (384, 64), (768, 16), (768, 128)]:
        X = mixture(min(2**30 // (n_features * count), 100_000), n_features, count)
        ours = per_iteration(textbook(FuzzyCMeans(m=2.0), X, X[:count]), 20, repeats=2)
        rivals = peers().fcm(X, count, 2.0)
        times = {name: per_iteration(fit, 2, repeats=0) for name, fit in rivals.items()}
        name = min(times, key=times.get)
        table.add(shape(*X.shape, count), 1e3 * ours, name, 1e3 * times[name], times[name] / ours)


def narrow(sets, args):
    table = Table(
        "Few features: a default KMeans fit, and 25 iterations of each peer from random rows",
        *("Shape", "dfuzzy", "Peer", "Seconds", "Ratio", "Inertia, ours / theirs"),
    )
    for n_features, count in [(2, 1000), (10, 1000), (2, 10_000), (10, 10_000)]:
        X = mixture(1_000_000 if args.full else 100_000, n_features, 50, spread=0.5)
        model = KMeans(count, random_state=0)
        ours = best(lambda model=model, X=X: model.fit(X), 1)
        for name, fit in peers().kmeans(X, X[:count]).items():
            seconds, centers = once(lambda fit=fit: fit(25))
            ratio = model.inertia_ / inertia(X, centers, flat_labels(X, centers))
            table.add(shape(*X.shape, count), ours, name, seconds, seconds / ours, f"{ratio:.4f}")


def parquet(sets, args):
    table = Table(
        "float16 vectors from Parquet to Parquet, on two workers of 2 GB",
        *("Shape", "Fit, seconds", "Passes", "Write, seconds", "Spilled bytes"),
    )
    n_rows, group = args.rows, 50_000
    pool = mixture(2 * group, 384, 2000)
    with tempfile.TemporaryDirectory() as folder, workers(2, memory_limit="2GB") as client:
        path, rng = f"{folder}/vectors.parquet", np.random.default_rng(0)
        schema = pa.schema({"vector": pa.list_(pa.float16(), 384)})
        with pq.ParquetWriter(path, schema, use_dictionary=False, compression="none") as writer:
            for _ in range(n_rows // group):
                rows = pool[rng.integers(group) :][:group] + rng.normal(0, 0.1, 384).astype("f")
                column = pa.FixedSizeListArray.from_arrays(pa.array(rows.astype("e").ravel()), 384)
                writer.write_table(pa.table({"vector": column}))
        model = KMeans(n_rows // 500, random_state=0)
        fit = once(lambda: model.fit(path))[0]
        write = once(lambda: model.to_file(path, f"{folder}/out.parquet", memberships=None))[0]
        spilled = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics.copy())
        total = sum(x.get(("disk-write", "bytes"), 0) for x in spilled.values())
        table.add(shape(n_rows, 384, model.n_clusters), fit, model.n_passes_, write, total)


PARTS = {part.__name__: part for part in (fits, curve, fuzzy, fuzzy_passes, narrow, parquet)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; the last on request")
    parser.add_argument("--full", action="store_true", help="every set at every size")
    parser.add_argument("--data", help="a folder of .npy files")
    parser.add_argument("--clusters", type=int, nargs="+", default=[256, 1024, 8192])
    parser.add_argument("--rows", type=int, default=5_000_000, help="in Parquet; 500 a cluster")
    arguments = parser.parse_args()
    data = real_sets(arguments.data)
    for Model in (KMeans, FuzzyCMeans):  # compile
        Model(128).fit(smallest(data)[:2000])
    for part in arguments.parts or list(PARTS)[:-1]:
        PARTS[part](data, arguments)
