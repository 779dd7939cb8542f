# Sourced by the other scripts. Everything that they install stays inside the checkout.
set -eu
cd "$(dirname "$0")/.."

# run_if_changed STAMP INPUT COMMAND...: runs COMMAND unless it has succeeded for this INPUT.
run_if_changed() {
    stamp=$1 input=$2
    shift 2
    cmp -s "$input" "$stamp" || { "$@" && cp "$input" "$stamp"; }
}

install_python() {
    [ -x .venv/bin/pip ] || python3 -m venv .venv
    run_if_changed ".venv/installed$1" pyproject.toml \
        .venv/bin/pip install --quiet --editable ".$1"
}

# install_npm DIRECTORY
install_npm() {
    run_if_changed "$1/node_modules/.installed" "$1/package-lock.json" \
        npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund
}

# Builds the VSIX, and installs code-server. Chromium has to be on PATH already.
build_extension() {
    install_npm vscode-extension
    install_native vscode
    # The first-run test installs the broker's dependencies from here, so it needs no network.
    run_if_changed .programs/wheels.installed pyproject.toml \
        .venv/bin/pip wheel --quiet -w .programs/wheels .
    npm run --prefix vscode-extension package
}

# install_native NAME: the conda-forge packages in tests/programs/NAME.txt, into .programs/NAME.
install_native() {
    run_if_changed ".programs/$1.installed" "tests/programs/$1.txt" \
        micromamba create --yes --quiet \
        --prefix "$PWD/.programs/$1" --channel conda-forge --file "tests/programs/$1.txt"
}
