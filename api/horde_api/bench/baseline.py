"""The textbook updates as whole-array NumPy operations, with no loop over questions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde_api.bench.workloads import ACTIONS, AUX_RATIO, LAMBDA, STEP_SIZE, Workload

Floats = NDArray[np.float32]


class Baseline:
    """TD(λ) for workload N and GQ(λ) for the others, on float32 [action, feature, question].

    Products with binary features read only the active rows, and no step allocates a big array.
    """

    def __init__(self, workload: Workload) -> None:
        self._dense, self._gq = workload.dense, workload.name != "N"
        shape = len(ACTIONS) if self._gq else 1, workload.features, workload.count
        self._theta, self._e, self._w, self._scratch = np.zeros((4, *shape), np.float32)
        self._signals, self._factors = workload.rewards
        self._gamma = workload.discounts.astype(np.float32)
        self._pi = (
            workload.policies.T.astype(np.float32) if self._gq else np.ones((1, 1), np.float32)
        )
        self._x: NDArray[Any] | None = None

    def step(self, obs: dict[str, NDArray[Any]], action: int, prob: float) -> Floats:
        """Learn from a frame, and return the predictions there."""
        x_t, x_tp1 = self._x, obs["x"].astype(np.float32) if self._dense else obs["x"]
        if x_t is not None:
            reward = (obs["signal"][self._signals] * self._factors).astype(np.float32)
            self._learn(x_t, action if self._gq else 0, prob, reward, x_tp1)
        self._x = x_tp1
        return self._value(x_tp1)

    def _learn(
        self, x_t: NDArray[Any], a: int, prob: float, reward: Floats, x_tp1: NDArray[Any]
    ) -> None:
        theta, e, w, gamma = self._theta, self._e, self._w, self._gamma
        alpha = STEP_SIZE / len(x_t)
        delta = reward + gamma * self._value(x_tp1) - self._dot(theta[a], x_t)
        e *= gamma * LAMBDA * (self._pi[a] / prob if self._gq else 1)
        self._add(e[a], x_t, np.ones_like(gamma))
        theta += np.multiply(e, alpha * delta, out=self._scratch)
        if self._gq:
            w_e, w_phi = np.einsum("afq,afq->q", w, e), self._dot(w[a], x_t)
            self._add(theta, x_tp1, (-alpha * gamma * (1 - LAMBDA) * w_e * self._pi)[:, None])
            w += np.multiply(self._scratch, AUX_RATIO, out=self._scratch)
            self._add(w[a], x_t, -alpha * AUX_RATIO * w_phi)

    def _value(self, x: NDArray[Any]) -> Floats:
        value: Floats = (self._pi * self._dot(self._theta, x)).sum(axis=0)
        return value

    def _dot(self, array: Floats, x: NDArray[Any]) -> Floats:
        product: Floats = x @ array if self._dense else array[..., x, :].sum(axis=-2)
        return product

    def _add(self, array: Floats, x: NDArray[Any], amounts: Floats) -> None:
        if self._dense:
            array += x[:, None] * amounts
        else:
            array[..., x, :] += amounts
