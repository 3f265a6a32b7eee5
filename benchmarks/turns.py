"""Two builds of gradops in one run: they take turns at each case, so that drift cancels.

A build is a folder to put on PYTHONPATH, as from `pip install --no-deps --target FOLDER .`.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
import zlib
from functools import partial
from multiprocessing.connection import Connection

TURNS = 5
IDLE_SECONDS = 0.005  # for the other build's threads to stop spinning


def _serve(build: str, options: argparse.Namespace, pipe: Connection) -> None:
    sys.path.insert(0, build)
    import numpy as np

    import gradops

    from . import timing
    from .data import Draw
    from .libraries import Gradops, pieces_of
    from .operations import ALL_OPERATIONS
    from .suites import SUITES

    with gradops.device(options.device):
        ours = Gradops(options.device != "cpu")
        cases = {
            case.name: case for name in options.suites for case in SUITES[name].cases(ours.on_gpu)
        }
        pipe.send([name for name in cases if not options.k or any(k in name for k in options.k)])
        for name in iter(pipe.recv, None):
            operation = ALL_OPERATIONS[cases[name].operation]
            arguments = ours.place(operation.arguments(cases[name], Draw(cases[name])))
            call = ours.waiting(partial(getattr(gradops, operation.name), **arguments))
            pieces = (np.ravel(ours.download(piece)) for piece in pieces_of(call()))
            pipe.send([zlib.crc32(piece.view(np.uint8)) for piece in pieces])
            while pipe.recv():
                pipe.send(timing.warm_median(call, options.budget / TURNS))
            del call, arguments
            ours.release()


def _take_turns(pipes: list[Connection]) -> list[float]:
    times: list[list[float]] = [[] for _ in pipes]
    for _ in range(TURNS):
        for pipe, own in zip(pipes, times, strict=True):
            time.sleep(IDLE_SECONDS)
            pipe.send(True)
            own.append(pipe.recv())
    return [statistics.median(own) for own in times]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.turns", description=__doc__)
    parser.add_argument("builds", nargs=2, metavar="BUILD", help="the old one, then the new")
    parser.add_argument("suites", nargs="+", help="any whose cases are single calls")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--budget", type=float, default=0.1, help="seconds for a build in a case")
    parser.add_argument("-k", action="append", metavar="TEXT", help="cases with it in their name")
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    pipes, speed_ups, differing = [], [], 0
    for build in options.builds:
        near, far = spawn.Pipe()
        spawn.Process(target=_serve, args=(build, options, far), daemon=True).start()
        far.close()
        pipes.append(near)
    names, _ = (pipe.recv() for pipe in pipes)
    for name in names:
        for pipe in pipes:
            pipe.send(name)
        differs = pipes[0].recv() != pipes[1].recv()
        old, new = _take_turns(pipes)
        for pipe in pipes:
            pipe.send(False)
        speed_ups.append(old / new)
        differing += differs
        times = f"{old * 1e6:10.1f} µs {new * 1e6:10.1f} µs"
        print(f"{old / new:5.2f} {times}  {name}{' OTHER BITS' * differs}", flush=True)
    for pipe in pipes:
        pipe.send(None)
    mean, least = statistics.geometric_mean(speed_ups), min(speed_ups)
    print(
        f"{len(names)} speed-ups: geometric mean {mean:.3f}, least {least:.2f}; {differing} differ"
    )
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
