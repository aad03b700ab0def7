"""Running tasks that may hang, crash or take all memory, as some of Paddle's exports do."""

import multiprocessing
import resource
import signal
from pathlib import Path

BATCH = 16  # Tasks to a process. Each of Paddle's runs leaks threads, and with no more it hangs.


def run_confined(task, count, seconds, memory):
    """Calls `task(0)` to `task(count - 1)` in children, and yields each number that ends one.

    A task has `seconds` to run, and its process `memory` bytes more than this one holds. Earlier
    tasks may have leaked that memory, so a task is blamed only if it ends a process that is new.
    """
    context = multiprocessing.get_context("fork")
    current = context.RawValue("i", 0)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()

    def work():
        resource.setrlimit(resource.RLIMIT_AS, (held + memory, held + memory))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # This ends even a loop in native code.
        for number in range(current.value, count)[:BATCH]:
            signal.alarm(seconds)
            task(number)
            current.value += 1

    while (first := current.value) < count:
        child = context.Process(target=work)
        child.start()
        child.join()
        if current.value == first:
            yield first
            current.value += 1
