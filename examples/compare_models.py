"""Draws the picture in docs/choosing-a-model.md: python compare_models.py [picture.png]"""

import sys

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import dfuzzy

rng = np.random.default_rng(0)
group = np.arange(900) % 3
blobs = rng.normal(np.array([[0, 0], [5, 0], [0, 5]])[group], 0.7)
scattered = np.r_[blobs, rng.uniform(2, 22, (70, 2))]
stripes = rng.normal(np.c_[0 * group, 1.5 * group], [5, 0.15]) @ [[0.8, 0.6], [-0.6, 0.8]]
boxes = np.array([[0, 0], [2, 1], [0, 2]])[group] + rng.uniform(-1, 1, (900, 2))
in_context = rng.random(900) < 0.25
crossed = rng.normal(
    np.where(in_context[:, None], [[1, 0]], [[0, 1]]) * (group[:, None] - 1) * 4, 0.5
)
spread = np.where(group[:, None] == 1, 1.5, 0.15) * rng.uniform(0.8, 1.2, (900, 2))
nested = rng.normal(np.array([[0, 0], [0, 0], [3, 0]])[group], 0.4)

PANELS = [
    ("FCM, with outliers", dfuzzy.FuzzyCMeans(3), scattered, {}),
    ("Kernel", dfuzzy.KernelCMeans(3, sigma=3), scattered, {}),
    ("Manhattan, power 1/2", dfuzzy.MinkowskiCMeans(3, p=1, power=0.5), scattered, {}),
    (
        "PFCM, shaded by typicality",
        dfuzzy.PossibilisticFuzzyCMeans(3),
        scattered,
        {},
    ),
    ("FCM, on stripes", dfuzzy.FuzzyCMeans(3), stripes, {}),
    ("Gustafson-Kessel", dfuzzy.GustafsonKessel(3), stripes, {}),
    ("FCM, on boxes", dfuzzy.FuzzyCMeans(3), boxes, {}),
    ("Chebyshev", dfuzzy.MinkowskiCMeans(3, p=np.inf), boxes, {}),
    ("FCM, with no context", dfuzzy.FuzzyCMeans(3), crossed, {}),
    ("Conditional", dfuzzy.ConditionalCMeans(3), crossed, {"context": in_context}),
    ("FCM, blind to spreads", dfuzzy.FuzzyCMeans(3), nested, {}),
    ("Inclusion", dfuzzy.InclusionCMeans(3), nested, {"spread": spread}),
]

figure = Figure(figsize=(11, 8.4), layout="constrained")
panes = figure.subplots(3, 4, subplot_kw={"xticks": [], "yticks": []})
for pane, (title, model, X, inputs) in zip(panes.flat, PANELS, strict=True):
    model.set_params(random_state=0).fit(X, **inputs)
    strength = getattr(model, "predict_typicality", model.predict_proba)(X, **inputs).max(axis=1)
    colors = colormaps["tab10"](model.labels_)
    colors[:, 3] = 0.12 + 0.88 * strength**2
    colors[model.labels_ < 0] = 0.8, 0.8, 0.8, 0.5
    pane.scatter(*X.T, s=7, c=colors, linewidths=0)
    pane.scatter(*model.cluster_centers_.T, s=70, c="black", marker="+")
    pane.set(title=title, box_aspect=1)
    pane.axis("equal")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "models.png", dpi=90)
