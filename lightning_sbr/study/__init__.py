"""Many runs at once: comparisons, tuning, statistics, tables, plots and W&B dashboards."""

from importlib.util import find_spec

from lightning_sbr.errors import UserError


def require_extra(module: str) -> None:
    if find_spec(module) is None:
        raise UserError(f"This needs {module}. In the project's folder: pip install '.[study]'")
