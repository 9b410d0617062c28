"""Finding where draws end abruptly, as they do at the bound of a prior or at a constraint."""

import numpy as np
from jaxtyping import Float

_STRIP = 0.1  # the width, in standard deviations, in which draws must crowd against a line

Points = Float[np.ndarray, "point 2"]
Lines = Float[np.ndarray, "line 3"]  # rows (a, b, c), with a x + b y ≤ c on the inner side


def evident_low(draws: Float[np.ndarray, "draw"], ess: float) -> float:
    """Return the least draw if they end abruptly there, 0 if all are positive, and else -inf."""
    share = min(25 / ess, 0.1)
    least, *levels = np.quantile(draws, share * np.arange(5))
    outermost = levels[0] - least
    # In a tail the outermost slice of the draws is several times wider than the next ones.
    abrupt = outermost < 2 * np.median(np.diff(levels))
    if least >= 0 and (not abrupt or least < outermost):
        return 0.0
    return float(least) if abrupt else -np.inf


def evident_bounds(draws: Float[np.ndarray, "draw n"], ess: float) -> Float[np.ndarray, "2 n"]:
    """Return the `evident_low` of each number, and the like for its upper end."""
    return np.array(
        [[sign * evident_low(sign * x, ess) + 0.0 for x in draws.T] for sign in (1, -1)]
    )


def evident_lines(points: Points) -> tuple[Lines, list[Float[np.ndarray, "2 2"]]]:
    """Return the slanted lines at which distinct `points` end, and frames to try a density in.

    A density is sharp only across its axes, so one frame has them normal to those lines.
    """
    from scipy.spatial import ConvexHull  # slow to import

    centre, root = points.mean(axis=0), np.linalg.cholesky(np.corrcoef(points.T))
    whiten = np.linalg.inv(root) / points.std(axis=0)
    white = (points - centre) @ whiten.T
    hull = ConvexHull(white)
    lengths = np.linalg.norm(np.diff(white[hull.simplices], axis=1)[:, 0], axis=1)
    longest = [edge for edge in np.argsort(-lengths) if lengths[edge] > 0.7]
    # Limits on one parameter are the usual kind, and are known more exactly than the hull's edges.
    edges = hull.equations[longest, :2]
    normals = np.vstack([root, -root, edges[abs(edges @ root.T).max(axis=1) < 0.998]])
    found, free = [], np.ones(len(points), dtype=bool)
    for index, along in enumerate(normals @ white.T):
        depths = along.max() - along
        crowd = depths < _STRIP
        if np.sum(crowd & free) < max(12, crowd.sum() / 2):
            continue
        # Behind a boundary the draws add up in proportion to the depth, and in a tail much faster.
        shallow, deep = np.quantile(depths, [0.0125, 0.05])
        if deep > 2.2 * shallow:
            found.append(index)
            free &= ~crowd
    slanted = normals[[index for index in found if index >= 4]] @ whiten
    lines = np.column_stack([slanted, (points @ slanted.T).max(axis=0) + 1e-9])
    if not len(lines):
        return lines, [np.eye(2)]
    first = normals[found[-len(lines)]]
    others = np.vstack([normals[found], root, [-first[1], first[0]]])
    frame = np.array([first, others[np.argmax(abs(others @ first) < 0.9)]]) @ whiten
    return lines, [np.eye(2), frame / np.sqrt(abs(np.linalg.det(frame)))]  # areas stay as they are
