"""ROC curves and the patient graph."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score, roc_curve

from tlsdl.compute.arrays import Array, unit

COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7"]
EDGES_DRAWN = 3


def plot_roc(labels: Array, probabilities: Mapping[str, Array], ax: Axes) -> Axes:
    """A curve for each model and repeat; `probabilities` are repeats × people, of label 1."""
    ax.plot([0, 1], [0, 1], ":", color="grey")
    for index, (name, repeats) in enumerate(probabilities.items()):
        auc = np.mean([roc_auc_score(labels, repeat) for repeat in repeats])
        style = {"color": COLOURS[index % len(COLOURS)], "alpha": max(0.4, 1 / len(repeats))}
        lines = [ax.plot(*roc_curve(labels, repeat)[:2], **style)[0] for repeat in repeats]  # type: ignore[arg-type]
        lines[0].set_label(f"{name} (AUC {auc:.3f})")
    ax.set(xlabel="False-positive rate", ylabel="True-positive rate", xlim=(0, 1), ylim=(0, 1.01), aspect="equal")
    ax.legend(loc="lower right")
    return ax


def plot_patient_graph(graph: Array, labels: Array, classes: Sequence[str], ax: Axes) -> Axes:
    """People with similar neighbours lie close together, and each is joined to their three strongest."""
    places = PCA(2, random_state=0).fit_transform(unit(graph + np.eye(len(graph)) * graph.max(initial=1e-3), axis=1))
    strongest = np.argsort(graph, axis=1)[:, -EDGES_DRAWN:]
    edges = [places[[person, other]] for person, row in enumerate(strongest) for other in row if graph[person, other]]
    ax.add_collection(LineCollection(edges, colors="grey", linewidths=0.3, alpha=0.4, zorder=0))
    for label, (name, colour, marker) in enumerate(zip(classes, COLOURS, "o^")):
        ax.scatter(
            places[labels == label, 0],
            places[labels == label, 1],
            s=14,
            color=colour,
            marker=marker,
            linewidths=0,
            label=name.replace("$", r"\$"),
        )
    ax.set_title("The learned graph of the training people")
    ax.set_axis_off()
    ax.legend()
    return ax
