# Sourced by the commands beside it. `use_environment NAME [GROUP...]` makes the virtual
# environment .venv-NAME if need be, installs the project and dependency groups, and enters it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

use_environment() {
    local folder=".venv-$1" wanted
    shift
    wanted="$* $(cksum < pyproject.toml)"
    [ -x "$folder/bin/python" ] || "${PYTHON:-python3}" -m venv "$folder"
    PATH="$PWD/$folder/bin:$PATH"
    if [ "$(cat "$folder/installed" 2> /dev/null)" != "$wanted" ]; then
        echo "Installing into $folder" >&2
        python -m pip install --quiet "pip>=25.1"
        python -m pip install --quiet --editable . "${@/#/--group=}"
        echo "$wanted" > "$folder/installed"
    fi
}
