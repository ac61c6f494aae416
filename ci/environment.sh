# Sourced by the commands beside it. `use_environment NAME [GROUP]` makes the virtual
# environment .venv-NAME if need be, installs the project and a dependency group, and enters it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

use_environment() {
    local folder=".venv-$1"
    [ -x "$folder/bin/python" ] || "${PYTHON:-python3}" -m venv "$folder"
    PATH="$PWD/$folder/bin:$PATH"
    if ! cmp -s pyproject.toml "$folder/installed.toml"; then
        echo "Installing into $folder" >&2
        python -m pip install --quiet "pip>=25.1"
        python -m pip install --quiet --editable . ${2:+--group "$2"}
        cp pyproject.toml "$folder/installed.toml"
    fi
}
