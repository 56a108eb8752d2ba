# shellcheck shell=bash
# Installs what the scripts need. Source it from the project's root; each function does nothing if
# its work is already done.

export TARN_TOOLS="${TARN_TOOLS:-$HOME/.cache/tarn-tools}"

BUILD_PACKAGES=(
    gcc libc6-dev make pkg-config fuse3 libfuse3-dev libcurl4-openssl-dev libssl-dev libsqlite3-dev
    libjansson-dev libexpat1-dev uthash-dev libxxhash-dev libinih-dev libsnappy-dev libzstd-dev
    zlib1g-dev libdeflate-dev liblz4-dev libbrotli-dev libmicrohttpd-dev libprotobuf-c-dev
    protobuf-c-compiler libpq-dev ca-certificates
)
TEST_PACKAGES=(
    libcmocka-dev clang libclang-rt-14-dev clang-format clang-tidy shellcheck flake8 mypy
    python3-pytest python3-pytest-xdist python3-pytest-timeout attr rsync openssl dpkg-dev git man-db
    postgresql lld
)

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq >&2 &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
            "${missing[@]}" >/dev/null
}

install_build_packages() {
    install_packages "${BUILD_PACKAGES[@]}"
}

install_test_packages() {
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
}

# Debian's promtool comes with the Prometheus server, which would start if it were installed. So the
# package is only unpacked.
install_promtool() {
    local folder="$TARN_TOOLS/prometheus"
    [ ! -x "$folder/bin/promtool" ] || return 0
    echo "Unpacking Debian's promtool into $folder" >&2
    rm -rf "$folder"
    mkdir -p "$folder" && as_root apt-get update -qq >&2 && (
        cd "$folder" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" prometheus &&
            dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool &&
            mv usr/bin bin && rm -r usr prometheus_*.deb
    )
}

conda_program() {
    command -v micromamba || command -v mamba || command -v conda
}

# install_environment NAME: makes $TARN_TOOLS/NAME from conda-forge. Returns 3 if there is no
# program to make it with.
install_environment() {
    local folder="$TARN_TOOLS/$1" packages conda
    case $1 in
    engines)
        packages="python=3.12 minio-server seaweedfs rclone deltalake=1.5 python-duckdb pyarrow polars"
        packages+=" boto3 fastavro pytest pytest-xdist pytest-timeout"
        ;;
    iceberg) packages="pyiceberg=0.11 pyarrow sqlalchemy psycopg2 boto3 moto=5 flask flask-cors" ;;
    azurite) packages="nodejs=22" ;;
    spark) packages="python=3.12 pyspark openjdk=17" ;;
    trino) packages="trino-server=434 openjdk=17" ;;
    peers) packages="rclone s3fs-fuse" ;;
    *) echo "there is no environment named $1" >&2 && return 1 ;;
    esac
    [ "$(cat "$folder/tarn-packages" 2>/dev/null)" != "$packages" ] || return 0
    conda=$(conda_program) || {
        echo "Neither micromamba nor conda is installed, so these are missing: $packages" >&2
        return 3
    }
    echo "Installing $packages into $folder" >&2
    rm -rf "$folder"
    # shellcheck disable=SC2086 # one word for each package
    "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
        $packages >&2 && echo "$packages" >"$folder/tarn-packages"
}

# Azurite comes from npm, into an environment with the Node.js that it needs. Returns 3 as
# install_environment does.
install_azurite() {
    local folder="$TARN_TOOLS/azurite" package=azurite@3.37.0
    install_environment azurite || return
    [ "$(cat "$folder/tarn-npm-packages" 2>/dev/null)" != $package ] || return 0
    echo "Installing $package into $folder" >&2
    PATH=$folder/bin:$PATH npm install --global --prefix "$folder" --ignore-scripts --no-audit \
        --no-fund --no-update-notifier --loglevel error $package >&2 || return
    # This fills the cache of compiled code, with which it starts faster.
    PATH=$folder/bin:$PATH NODE_COMPILE_CACHE=$folder/compiled azurite-blob --disableTelemetry \
        --version >/dev/null && echo $package >"$folder/tarn-npm-packages"
}
