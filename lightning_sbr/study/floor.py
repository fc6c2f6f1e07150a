"""S-POP's run for a benchmark's table, which is made once and kept in the cache."""

import io
from contextlib import redirect_stderr, redirect_stdout

import lightning_sbr
from lightning_sbr.errors import UserError
from lightning_sbr.files import cache_folder
from lightning_sbr.folder import RunFolder

FLOOR = "spop"


def floor_beside(other: RunFolder) -> RunFolder:
    """A finished run of S-POP on the same split as `other`."""
    config, fingerprint = other.config, other.results["fingerprint"]
    options = {name: value for name, value in config.items() if name.startswith(("data.", "ks"))}
    run = RunFolder(cache_folder() / "floors" / "-".join(map(str, [fingerprint, *config["ks"]])))
    if not run.finished:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            if run.config_file.exists():
                lightning_sbr.resume(run.folder)
            else:
                lightning_sbr.train(
                    FLOOR, out=run.folder, select=False, wandb={"mode": "disabled"}, **options
                )
    if run.results["fingerprint"] != fingerprint:
        raise UserError(f"{config['data.name']} has changed since {other.folder} was trained.")
    return run
