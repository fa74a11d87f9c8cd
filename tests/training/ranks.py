"""One process of several, with no launcher that would end it if it hung."""

import os
import sys
from pathlib import Path


def run(rank, count, port, folder, arguments):
    """`cliptell ARGUMENTS`, where {rank} is the process's. What it says goes to FOLDER/RANK.txt."""
    from cliptell.cli import main
    from cliptell.training.journal import Journal

    Journal.draw = lambda self: None
    world = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    world |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": 1}
    world["CLIPTELL_CACHE"] = Path(folder, "cache")
    os.environ.update({name: str(value) for name, value in world.items()})
    sys.argv = ["cliptell", *(str(part).replace("{rank}", str(rank)) for part in arguments)]
    sys.stdout = sys.stderr = Path(folder, f"{rank}.txt").open("w", buffering=1)  # noqa: SIM115
    main()
