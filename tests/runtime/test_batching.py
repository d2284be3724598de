import threading

import torch

from shipsight.runtime.batching import Batcher
from shipsight.runtime.devices import CPU
from shipsight.runtime.torch_runtime import TorchBatcher


def test_a_gpu_gets_whole_batches_in_order():
    sizes = Batcher(4).map(range(10), str, lambda batch: [(item, len(batch)) for item in batch])
    assert list(sizes) == [(str(at), 4 if at < 8 else 2) for at in range(10)]


def test_work_that_a_worker_asks_for_stays_on_that_worker():
    def threads_used(_):
        return {threading.get_ident(), *batcher.map(range(5), int, lambda _: [threading.get_ident()])}

    batcher = Batcher()
    with batcher.workers() as workers:
        used = [*workers.map(threads_used, range(3)), *batcher.map(range(3), threads_used, list)]
    assert [len(threads) for threads in used] == [1] * 6
    assert len(threads_used(None)) > 1


def test_torch_workers_take_one_core_and_no_gradients_and_the_caller_keeps_its_threads():
    before = torch.get_num_threads()
    states = TorchBatcher(CPU).map(range(4), int, lambda _: [(torch.get_num_threads(), torch.is_grad_enabled())])
    assert set(states) == {(1, False)}
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (before, True)
