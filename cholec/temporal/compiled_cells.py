"""One layer of an RNN, GRU or LSTM as compiled loops, for training on a CPU.

A step is a few microseconds of arithmetic. Torch spends many times that on its calls, and needs a second pass to cut
the gradient at each window's start. The layout of the gates is torch's, and a test holds the results equal to torch's.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

_GRU, _LSTM = 3, 4  # by their number of gates
_ONE, _HALF = np.float32(1), np.float32(0.5)  # a Python number would make the arithmetic 64-bit
_ODD, _EVEN = (tuple(map(np.float32, terms)) for terms in ((135135, 17325, 378, 1), (135135, 62370, 3150, 28)))
_FLAT = np.float32(9)  # beyond it, tanh is 1 in 32 bits
_compiled = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")


@_compiled
def _tanh(x: Any) -> Any:
    """Lambert's continued fraction for half of x, doubled. It is right to 32 bits and, unlike libm's, vectorises."""
    half = (_FLAT if x > _FLAT else -_FLAT if x < -_FLAT else x) * _HALF
    square = half * half
    odd = half * (_ODD[0] + square * (_ODD[1] + square * (_ODD[2] + square)))
    even = _EVEN[0] + square * (_EVEN[1] + square * (_EVEN[2] + square * _EVEN[3]))
    return (odd + odd) * even / (odd * odd + even * even)


@_compiled
def _sigmoid(x: Any) -> Any:
    return _HALF + _HALF * _tanh(_HALF * x)


@_compiled
def _add_product(total: np.ndarray, vector: np.ndarray, matrix: np.ndarray) -> None:
    """total += vector @ matrix, eight rows at a time."""
    for block in range(len(vector) // 8):
        v, m = vector[8 * block : 8 * block + 8], matrix[8 * block : 8 * block + 8]
        a, b, c, d, e, f, g, h = v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]
        for j in range(len(total)):
            first = total[j] + a * m[0, j] + b * m[1, j] + c * m[2, j] + d * m[3, j]
            total[j] = first + e * m[4, j] + f * m[5, j] + g * m[6, j] + h * m[7, j]
    for k in range(len(vector) // 8 * 8, len(vector)):
        for j in range(len(total)):
            total[j] += vector[k] * matrix[k, j]


@_compiled
def _forward(
    inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, state: np.ndarray, reset_every: int
) -> tuple[np.ndarray, ...]:
    """The outputs, and for the backward pass each step's gates, hidden state before, and one more row.

    That is an LSTM's cell before, or the hidden state's share of a GRU's candidate. `state` is carried in place.
    """
    size, kind = len(weights), weights.shape[1] // len(weights)
    outputs, before, more = np.empty((3, len(inputs), size), np.float32)
    gates, hidden, cell = np.empty_like(inputs), state[0], state[1]
    for t in range(len(inputs)):
        if reset_every and t % reset_every == 0:
            state[:] = 0
        own, given = gates[t], inputs[t]
        for j in range(len(own)):
            own[j] = bias[j]
        _add_product(own, hidden, weights)
        for j in range(size):
            before[t, j], more[t, j] = hidden[j], cell[j]
        g, x = own.reshape(kind, size), given.reshape(kind, size)
        if kind == _LSTM:
            for k in (0, 1, 3):
                for j in range(size):
                    g[k, j] = _sigmoid(g[k, j] + x[k, j])
            for j in range(size):
                g[2, j] = _tanh(g[2, j] + x[2, j])
            for j in range(size):
                cell[j] = g[1, j] * cell[j] + g[0, j] * g[2, j]
                hidden[j] = g[3, j] * _tanh(cell[j])
        elif kind == _GRU:
            for j in range(2 * size):
                own[j] = _sigmoid(own[j] + given[j])
            for j in range(size):
                more[t, j], g[2, j] = g[2, j], _tanh(x[2, j] + g[0, j] * g[2, j])
            for j in range(size):
                hidden[j] = g[2, j] + g[1, j] * (hidden[j] - g[2, j])
        else:
            for j in range(size):
                hidden[j] = own[j] = _tanh(own[j] + given[j])
        for j in range(size):
            outputs[t, j] = hidden[j]
    return outputs, gates, before, more


@_compiled
def _backward(
    d_outputs: np.ndarray, gates: np.ndarray, before: np.ndarray, more: np.ndarray, weights: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of the gates' two terms: the input's, and the hidden state's. They differ in a GRU alone."""
    size, kind = weights.shape[1], len(weights) // weights.shape[1]
    d_gates = np.empty_like(gates)
    d_inputs = np.empty_like(gates) if kind == _GRU else d_gates
    d_hidden, d_cell, d_new = np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.float32)
    for t in range(len(gates) - 1, -1, -1):
        g, d = gates[t].reshape(kind, size), d_gates[t].reshape(kind, size)
        for j in range(size):
            d_new[j], d_hidden[j] = d_hidden[j] + d_outputs[t, j], 0
        if kind == _LSTM:
            for j in range(size):
                squashed = _tanh(g[1, j] * more[t, j] + g[0, j] * g[2, j])
                d[3, j] = d_new[j] * squashed * g[3, j] * (_ONE - g[3, j])
                d_cell[j] += d_new[j] * g[3, j] * (_ONE - squashed * squashed)
            for j in range(size):
                d[0, j] = d_cell[j] * g[2, j] * g[0, j] * (_ONE - g[0, j])
            for j in range(size):
                d[2, j] = d_cell[j] * g[0, j] * (_ONE - g[2, j] * g[2, j])
            for j in range(size):
                d_cell[j] *= g[1, j]
                d[1, j] = d_cell[j] * more[t, j] * (_ONE - g[1, j])
        elif kind == _GRU:
            for j in range(size):
                d_hidden[j] = d_new[j] * g[1, j]
                d_new[j] = (d_new[j] - d_hidden[j]) * (_ONE - g[2, j] * g[2, j])
            for j in range(size):
                d[1, j] = d_hidden[j] * (before[t, j] - g[2, j]) * (_ONE - g[1, j])
            for j in range(size):
                d[2, j] = d_new[j] * g[0, j]
                d[0, j] = d[2, j] * more[t, j] * (_ONE - g[0, j])
            d_given = d_inputs[t].reshape(kind, size)
            for j in range(size):
                d_given[0, j], d_given[1, j], d_given[2, j] = d[0, j], d[1, j], d_new[j]
        else:
            for j in range(size):
                d[0, j] = d_new[j] * (_ONE - g[0, j] * g[0, j])
        if t % window:
            _add_product(d_hidden, d_gates[t], weights)
        else:
            d_hidden[:], d_cell[:] = 0, 0
    return d_inputs, d_gates


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class CompiledLayer(torch.autograd.Function):
    """From the input's term of the gates, (T, gates x H), to the outputs, (T, H). No gradient leaves its window.

    `state`, (2, H), holds the hidden state and an LSTM's cell, and is carried on in place.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weights: Tensor, bias: Tensor, state: np.ndarray, window: int, carry: bool
    ) -> Tensor:
        outputs, *ctx.steps = _forward(_array(inputs), _array(weights.T), _array(bias), state, 0 if carry else window)
        ctx.save_for_backward(weights)
        ctx.window = window
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gates, before, more = ctx.steps
        found = _backward(_array(grad), gates, before, more, _array(*ctx.saved_tensors), ctx.window)
        d_inputs, d_gates = map(torch.from_numpy, found)
        return d_inputs, d_gates.T @ torch.from_numpy(before), d_gates.sum(dim=0), None, None, None
