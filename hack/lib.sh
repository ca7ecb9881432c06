# shellcheck shell=bash
# Shared by the scripts in hack/: messages, and finding or installing programs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/headroom/tools
# Last on PATH, so that the user's own programs win.
PATH=$PATH:/usr/sbin:/sbin
for env in ko kubernetes kubectl lint protobuf prometheus helm traefik; do PATH=$PATH:$tools/$env/bin; done
export PATH

# The exit status that means "this machine cannot do it", as opposed to "it failed".
readonly unavailable_status=69

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
unavailable() { printf 'error: %s\n' "$*" >&2; exit $unavailable_status; }
have() { command -v "$1" >/dev/null; }

# missing PROGRAM...: prints those that are not on PATH.
missing() {
  local program absent=()
  for program; do have "$program" || absent+=("$program"); done
  echo "${absent[*]}"
}

# from_conda ENV 'PROGRAM...' PACKAGE...: installs the packages unless the programs exist.
from_conda() {
  local env=$1 programs absent installer
  read -ra programs <<<"$2"
  shift 2
  absent=$(missing "${programs[@]}")
  [[ -n $absent ]] || return 0
  installer=$(command -v micromamba || command -v conda) ||
    unavailable "missing: $absent. Put them on PATH, or install micromamba or conda to get them from conda-forge ($*)."
  say "Installing $* from conda-forge into $tools/$env"
  "$installer" create --yes --quiet --prefix "$tools/$env" --override-channels --channel conda-forge "$@" >&2 ||
    unavailable "missing: $absent. Installing $* from conda-forge failed."
}

# from_apt PROGRAM=PACKAGE...: installs the packages whose programs do not exist.
from_apt() {
  local pair programs=() packages=()
  for pair; do
    have "${pair%=*}" || { programs+=("${pair%=*}") && packages+=("${pair#*=}"); }
  done
  ((${#packages[@]})) || return 0
  { have apt-get && ((EUID == 0)); } ||
    unavailable "missing: ${programs[*]}. On Debian, as root: apt-get install ${packages[*]}"
  say "Installing ${packages[*]} with apt"
  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"; } >&2 ||
    unavailable "missing: ${programs[*]}. Installing ${packages[*]} with apt failed."
}

# await SECONDS COMMAND...: retries until the command succeeds.
await() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "timed out on: $*"$'\n'"$output"
    sleep 0.25
  done
}

# archive FOLDER [ENTRY]: a tarball on standard output with no trace of the time or the user. The folder goes.
archive() {
  tar --create --directory "$1" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=go-w "${2:-.}"
  rm -r "$1"
}
