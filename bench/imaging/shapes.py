"""The size and outline of a mask, as named features."""

import cv2
import numpy as np

from bench.imaging.nuclei import outlines

Features = dict[str, float]


def shape(mask: np.ndarray, side: int) -> Features:
    names = ("size", "circularity", "solidity", "elongation", "pieces", "lobes", "thickness", "deepest_notch", "span")
    if not (contours := outlines(mask)):
        return dict.fromkeys(names, 0.0)
    area = float(mask.sum())
    radius = np.sqrt(area / np.pi)
    hull = cv2.convexHull(np.vstack(contours))
    filled = cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), hull, [1])
    depth = cv2.distanceTransform(np.pad(mask.astype(np.uint8), 1), cv2.DIST_L2, 3)
    hull_depth = cv2.distanceTransform(np.pad(filled, 1), cv2.DIST_L2, 3)
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    minor, major = np.linalg.eigvalsh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    values = (
        radius / side,
        4 * np.pi * area / max(sum(cv2.arcLength(contour, True) for contour in contours), 1) ** 2,
        area / filled.sum(),
        np.sqrt(max(minor, 0) / max(major, 1e-9)),
        len(contours),
        cv2.connectedComponents((depth > 0.6 * depth.max()).astype(np.uint8))[0] - 1,
        depth.max() / radius,
        hull_depth[depth == 0].max() / radius,
        np.sqrt(filled.sum()) / side,
    )
    return dict(zip(names, map(float, values), strict=True))
