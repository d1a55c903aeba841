import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from landscape.backends.devices import NATIVE
from landscape.backends.native import memory


def test_a_thread_never_reads_a_table_that_another_is_still_laying_out(monkeypatch):
    def total(_, factor, data):
        return factor * data.sum()

    class Slow(np.ndarray):
        def __setitem__(self, *given):
            if threading.current_thread() is threading.main_thread():
                totals.append(pool.submit(function, np.ones(1), table).result())
            super().__setitem__(*given)

    function, aligned, totals = NATIVE.compile(total, None, float, (0, None)), memory.aligned, []
    function(np.ones(1), NATIVE.put(np.zeros(100), float))
    table = NATIVE.put(np.ones(100), float)
    monkeypatch.setattr(memory, "aligned", lambda *given: aligned(*given).view(Slow))
    with ThreadPoolExecutor(1) as pool:
        totals.append(function(np.ones(1), table))
    assert np.ravel(totals).tolist() == [100, 100]
