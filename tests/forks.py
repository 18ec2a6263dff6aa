import multiprocessing
from multiprocessing.connection import wait


def in_forked_child(function, seconds=300):
    """What `function` returns or raises there. A child that is killed or hangs fails the test."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        try:
            sender.send(function())
        except Exception as error:
            sender.send(error)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    try:
        assert receiver in wait([receiver, child.sentinel], seconds), f"no answer; exit code {child.exitcode}"
        if isinstance(result := receiver.recv(), Exception):
            raise result
        return result
    finally:
        child.kill()
        child.join()
