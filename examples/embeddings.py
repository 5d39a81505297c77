"""Topics among texts, named by their most central ones: python embeddings.py [texts.parquet [N]]

The file has a column of texts and a column of their vectors, from any embedding model. Without one,
the first lines of scikit-learn's and SciPy's docstrings are embedded by latent semantic analysis.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import dfuzzy


def write_docstrings(path):
    from scipy import linalg, signal, special, stats
    from sklearn import datasets, metrics
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    modules = linalg, signal, special, stats, datasets, metrics
    functions = [getattr(module, name) for module in modules for name in module.__all__]
    docs = [x.__doc__.strip() for x in functions if callable(x) and x.__doc__]
    # A ufunc's begins with its signature.
    texts = sorted({x.split("\n\n")[x.split("\n")[0].endswith(")") and "\n\n" in x] for x in docs})
    texts = [" ".join(text.split()) for text in texts]
    counts = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(texts)
    vectors = TruncatedSVD(64, random_state=0).fit_transform(counts).astype(np.float16)
    embedding = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 64)
    pq.write_table(pa.table({"text": texts, "embedding": embedding}), path)


path = sys.argv[1] if len(sys.argv) > 1 else "texts.parquet"
if len(sys.argv) == 1:
    write_docstrings(path)

# The one column of lists holds the features. The others are carried, and name the rows.
n_clusters = int(sys.argv[2]) if len(sys.argv) > 2 else 40
model = dfuzzy.KMeans(n_clusters, metric="cosine", random_state=0).fit(path)
model.to_file(path, "topics.parquet", memberships="top3", overwrite=True)
dfuzzy.plot.report("topics.parquet", "topics.html", overwrite=True)

central = model.representatives(path, 3)
print(f"{model.n_samples_:,} texts in {n_clusters:,} topics; the largest are:")
for cluster in np.argsort(-model.cluster_sizes_)[:10]:
    print(f"\ntopic {cluster}, of {model.cluster_sizes_[cluster]:,} texts")
    for row in central[central["cluster"] == cluster].itertuples(index=False):
        print("   ", *(cell[:100] for cell in row if isinstance(cell, str)))
