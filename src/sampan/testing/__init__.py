"""The op x dtype suite, for the tests of a package that adds a device.

```python
@pytest.mark.parametrize("case", sampan.testing.cases(), ids=str)
def test_op(case):
    sampan.testing.check(case, "xpu")
```
"""

from sampan.core.public import publish
from sampan.testing.suite import Case, cases, check

__all__ = ["Case", "cases", "check"]

publish(globals())
