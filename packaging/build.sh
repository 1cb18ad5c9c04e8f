# shellcheck shell=bash
# What the run scripts share. All of it writes to stderr, which leaves stdout to the program.
#
#   SECKILL_BUILD_DIR    where to build; build/ in the checkout by default
#   SECKILL_CMAKE_FLAGS  more arguments for CMake, separated by spaces
#   CXX, CXXFLAGS        read by CMake the first time it configures a folder

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=${SECKILL_BUILD_DIR:-$root/build}
# Packages from conda-forge, each in a prefix of its own.
# shellcheck disable=SC2034 # The scripts that source this file use it.
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/seckill

die() {
  echo "$0: $*" >&2
  exit 2
}

adapter_rows() {
  grep '^[a-z]' "$root/packaging/adapters.txt"
}

# install_deps GROUP...
install_deps() {
  "$root/packaging/install-deps" core "$@" >&2
}

# configure FOLDER [CMAKE_ARGUMENT...]
configure() {
  local extra log
  # A warning from a compiler newer than ours must not stop a user. CI turns this back on.
  read -ra extra <<<"-DSECKILL_WERROR=OFF ${SECKILL_CMAKE_FLAGS:-}"
  if ! log=$(cmake -S "$root" -B "$build_dir/$1" -GNinja -DCMAKE_BUILD_TYPE=Release \
    "${@:2}" "${extra[@]}" 2>&1); then
    echo "$log" >&2
    return 1
  fi
}

# build FOLDER TARGET...
build() {
  cmake --build "$build_dir/$1" --target "${@:2}" >&2
}
