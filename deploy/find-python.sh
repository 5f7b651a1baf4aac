#!/bin/sh
# Print the path of the Python that .python-version names. If there is none, install it into the checkout.
set -eu
cd "$(dirname "$0")/.."
checkout=$(pwd)
version=$(cat .python-version)
prefix=$checkout/.local/programs/python

fail() {
    echo "Cannot provide Python $version: $1" >&2
    exit 1
}

# Free-threaded builds are excluded, because several dependencies publish no wheel for them.
print_if_supported() {
    "$1" -c "
import sys, sysconfig
if '%d.%d' % sys.version_info[:2] != '$version' or sysconfig.get_config_var('Py_GIL_DISABLED'):
    sys.exit(1)
import ensurepip
print(sys.executable)" 2>/dev/null
}

if [ -n "${PYTHON:-}" ]; then
    print_if_supported "$PYTHON" || fail "PYTHON=$PYTHON is not Python $version with the venv module. Unset PYTHON."
    exit
fi
for candidate in "python$version" python3 "$prefix/bin/python"; do
    print_if_supported "$candidate" && exit
done

# Resolve python3 outside the checkout, where a pyenv shim would fail on .python-version.
host_python=$(cd / && python3 -c 'import sys; print(sys.executable)') || fail "python3 is needed to install it."
installer=$checkout/.local/programs/installer
"$host_python" -m venv --clear "$installer" >&2 || fail "$host_python cannot create a virtual environment; see above."
# The pin is an upper bound here, so that an old python3 gets the last py-rattler that supports it.
requirement=$(sed -n 's/^py-rattler==\([^ ]*\).*/py-rattler<=\1/p' constraints.txt)
"$installer/bin/python" -m pip install --quiet --only-binary :all: "$requirement" >&2 ||
    fail "pip could not install $requirement; its error is above."
"$installer/bin/python" -m deploy.conda "python $version.* *_cp$(echo "$version" | tr -d .)" >&2
print_if_supported "$prefix/bin/python" || fail "$prefix/bin/python does not run. Delete $prefix and try again."
