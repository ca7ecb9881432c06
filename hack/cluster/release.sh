# shellcheck shell=bash
# Finds and builds a release of Knative Serving. The oldest is the one that go.mod pins.

# choose_knative [RELEASE]: sets knative_version, knative_source and knative_module, the folder to run go in.
choose_knative() {
  local version pinned minor
  pinned=$(go -C "$root" list -mod=readonly -m -f '{{.Version}}' knative.dev/serving)
  case ${1:-1.21} in
  1.21) version=$pinned ;;
  1.22) version=v0.49.1 ;;
  1.23) version=v0.50.0 ;;
  *) die "unknown Knative release $1: use 1.21, 1.22 or 1.23" ;;
  esac
  go -C "$root" mod download "knative.dev/serving@$version"
  knative_source=$(go -C "$root" list -mod=readonly -m -f '{{.Dir}}' "knative.dev/serving@$version")
  # Knative 1.N is the module's v0.(N+27).
  minor=${version#v0.} && minor=$((${minor%.*} - 27))
  knative_version=1.$minor.${version##*.}
  # Built in Headroom's module, the pinned release shares its build cache.
  knative_module=$root knative_programs=$root/bin/knative
  [[ $version == "$pinned" ]] || knative_module=$knative_source knative_programs=$root/bin/knative-1.$minor
}

build_knative() {
  CGO_ENABLED=0 GOOS=linux go -C "$knative_module" build -mod=readonly -ldflags='-s -w' -o "$knative_programs/" \
    knative.dev/serving/cmd/{activator,autoscaler,controller,queue,webhook}
}

module_config() { echo "$(go -C "$knative_module" list -mod=readonly -m -f '{{.Dir}}' "knative.dev/$1")/config"; }
