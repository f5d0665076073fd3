"""A kinship's eigenvectors, which make V diagonal for every trait that has the same samples and even weights."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.lapack import eigenvectors
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.design import Design, orthonormal

# Finding the eigenvectors costs as much as factorising V for about this many traits.
LEAST_TRAITS = 6
_keeping = threading.Lock()


@dataclass(frozen=True, eq=False)
class Rotation:
    """The eigenvalues of a whitened kinship and, as rows, its eigenvectors, apart from some fixed columns."""

    nodes: np.ndarray
    axes: np.ndarray
    _known: dict[bytes, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, kinship: np.ndarray, weights: np.ndarray, fixed: np.ndarray) -> "Rotation":
        """The kinship is overwritten."""
        root = np.sqrt(weights)[:, None]
        basis = orthonormal(root * fixed).astype(np.float32)
        kinship *= root.astype(np.float32)
        kinship *= root.T.astype(np.float32)
        # Project the fixed columns out and push them below the spectrum, where they are easy to drop.
        along = kinship @ basis
        along -= basis @ (basis.T @ along - np.eye(basis.shape[1]) * weights.mean()) / 2
        kinship -= np.hstack([along, basis]) @ np.hstack([basis, along]).T
        nodes, axes = eigenvectors(kinship)
        return cls(nodes[basis.shape[1] :].clip(0).astype(np.float64), axes[basis.shape[1] :])

    @lazy
    def by_sample(self) -> np.ndarray:
        return self.axes.T.copy()

    def forms(self, relatives: Relatives) -> np.ndarray:
        """Return u' Phi u for each eigenvector."""
        return self._once(relatives.correlation.tobytes(), lambda: relatives.form(axes := self.axes.T.copy(), axes))

    def rotated_z(self, design: Design) -> np.ndarray:
        """Return U' z, which many traits share."""
        return self._once(design.z_bytes, lambda: self.axes @ design.z.astype(np.float32))

    def _once(self, key: bytes, make: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]


class Rotations:
    """Knows which sets of samples many traits share, and keeps their latest rotations."""

    def __init__(self, n_samples: int, runtime: Runtime) -> None:
        self._most_sets = max(runtime.memory.rotations(n_samples) // (runtime.threads + 1), 1)
        self._most_kept = max(runtime.memory.rotations(n_samples), runtime.threads + 1)
        self._counts: Counter[bytes] = Counter()
        self._shared: set[bytes] = set()
        self._kept: dict[Hashable, tuple[threading.Lock, list[Rotation]]] = {}

    def expect(self, designs: Sequence[Design]) -> None:
        even = [design for design in designs if design.family.linear and _is_even(design.noise_weights)]
        self._counts.update(design.used.tobytes() for design in even)
        self._shared = {used for used, count in self._counts.most_common(self._most_sets) if count >= LEAST_TRAITS}

    def forget_traits(self) -> None:
        """Start counting again, as the tests do after the fits."""
        self._counts.clear()

    def serves(self, design: Design, weights: np.ndarray) -> bool:
        return design.used.tobytes() in self._shared and _is_even(weights)

    def get(self, key: Hashable, make: Callable[[], Rotation]) -> Rotation:
        """Threads that ask for the same rotation wait for the first of them."""
        with _keeping:
            lock, found = self._kept[key] = self._kept.pop(key, (threading.Lock(), []))
            if len(self._kept) > self._most_kept:
                del self._kept[next(iter(self._kept))]
        with lock:
            found[:] = found or [make()]
        return found[0]


def _is_even(weights: np.ndarray) -> bool:
    return bool((weights == 1).all())
