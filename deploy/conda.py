"""Install conda-forge packages into the checkout.

`find-python.sh` runs this module under the machine's default Python, so it uses only Python 3.9 syntax.
"""

import asyncio
import sys
from pathlib import Path

LOCAL_DIRECTORY = Path(__file__).parent.parent / ".local"


class InstallationError(Exception):
    """A program could not be installed."""


def install_package(match_spec: str) -> Path:
    """Install `match_spec`, such as `openjdk 25.*`, unless it is already installed. Return its prefix."""
    prefix = LOCAL_DIRECTORY / "programs" / match_spec.split()[0]
    marker = prefix / "installed"
    if marker.exists() and marker.read_text() == match_spec:
        return prefix
    print(f"installing {match_spec} from conda-forge", file=sys.stderr)
    try:
        asyncio.run(_solve_and_install(match_spec, prefix))
    except Exception as error:  # rattler's errors share no base class
        raise InstallationError(f"cannot install {match_spec} from conda-forge: {error}") from None
    marker.write_text(match_spec)
    return prefix


async def _solve_and_install(match_spec: str, prefix: Path) -> None:
    import rattler

    packages = await rattler.solve(["conda-forge"], [match_spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    try:
        install_package(sys.argv[1])
    except InstallationError as error:
        sys.exit(f"Error: {error}")
