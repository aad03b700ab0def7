import numpy as np

import sampan as paddle
from sampan.core.size import Scope
from sampan.ops.indexing import Nonzero


def test_a_host_step_joins_two_native_segments():
    total = paddle.zeros([])

    def positives(x):
        shifted = x + 1
        places = Nonzero(Scope(is_open=False).symbol(1))(shifted > 0)
        picked = shifted.gather(places)
        total.set_value(total + picked.sum())
        return picked

    static, want_total = paddle.jit.to_static(positives, full_graph=True), 0
    for values in ([1, -3, 2], [-5, -4], [0, 0, -2, 7, 3]):
        x = np.float32(values)
        want = x[x > -1] + 1
        want_total += want.sum()
        assert static(paddle.to_tensor(x)).tolist() == want.tolist()
        assert total.item() == want_total
    parts = static.plan(paddle.ones([3])).parts
    assert [type(part).__name__ for part in parts] == ["Segment", "Node", "Segment"]
