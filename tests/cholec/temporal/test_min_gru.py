from itertools import accumulate

import torch

from cholec.temporal.min_gru import _Recurrence


def test_the_scan_and_its_gradients_equal_the_recurrence():
    keep, add = (torch.rand(37, 3, dtype=torch.double, requires_grad=True) for _ in range(2))
    plain = torch.stack(list(accumulate(range(1, 37), lambda h, t: keep[t] * h + add[t], initial=add[0])))
    torch.testing.assert_close(ours := _Recurrence.apply(keep, add), plain)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), [keep, add]) for out in (ours, plain)))
