"""Optional dependencies."""

import importlib.util


def require_extra(extra: str, *modules: str) -> None:
    """Say what to install if any of these modules is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ImportError(
                f"this needs {module}, from dfuzzy's {extra!r} extra; "
                f'install it with: pip install "dfuzzy[{extra}]"'
            )
