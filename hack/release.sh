#!/usr/bin/env bash
# Builds a release into dist/: images for amd64 and arm64, manifests and a chart that name them by digest, and the CLI.
# The same commit, Go and ko give the same bytes.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"

usage() {
  cat <<'TEXT'
usage: hack/release.sh [--push | --publish] [VERSION]

  --push      push the images to KO_DOCKER_REPO, in place of tarballs in dist/images
  --publish   also push the chart to KO_DOCKER_REPO/charts, and make a GitHub release of the tag VERSION
  VERSION     the images' tag; by default, what git describe says

The manifests name the images under KO_DOCKER_REPO, by default headroom.local.
CLI_PLATFORMS replaces "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64".
TEXT
}

push=false publish=false version=''
for argument; do
  case $argument in
  --push) push=true ;;
  --publish) push=true publish=true ;;
  -h | --help) usage && exit ;;
  -*) usage >&2 && die "unknown flag $argument" ;;
  *) [[ -z $version ]] && version=$argument || die "two versions given: $version and $argument" ;;
  esac
done
[[ -n $version ]] || version=$(git describe --tags --always --dirty) || die "outside a git checkout, name a VERSION"
[[ $version =~ ^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$ ]] || die "$version cannot be an image's tag: use letters, digits, _, . and -"
! $push || [[ -n ${KO_DOCKER_REPO:-} ]] || die "pushing needs KO_DOCKER_REPO, such as registry.example.com/headroom"
repository=${KO_DOCKER_REPO:-headroom.local}
repository=${repository%/}
[[ $repository =~ ^[A-Za-z0-9._:/-]+$ ]] || die "KO_DOCKER_REPO=$repository is no repository's name"
[[ $(tar --version) == *GNU* ]] || die "missing: GNU tar"
from_conda ko ko 'ko=0.18.1'
if $publish; then
  have gh || die "missing: gh, GitHub's command"
  # Pushing replaces what the version's tags name, so all that could refuse the release comes first.
  [[ $(git rev-parse --verify --quiet "refs/tags/$version^{commit}") == $(git rev-parse HEAD) ]] || die "--publish needs the tag $version checked out"
  [[ -z $(git status --porcelain) ]] || die "--publish needs a checkout without changes"
  ! gh release view "$version" &>/dev/null || die "the release $version is published already"
  from_conda helm helm 'kubernetes-helm=4'
fi
# Fixed flags, since a vendor/ folder or git's state would otherwise show in the programs.
export CGO_ENABLED=0 GOFLAGS='-mod=readonly -buildvcs=false' LC_ALL=C
umask 022

# Built aside, so that a failure leaves the previous release whole. ko takes only a lower-case path.
out=bin/release
rm -rf "$out"
mkdir -p "$out"

go build -o bin/ ./hack/base
images=()
for program in autoscaler fiber-gateway grant-sidecar lampyr-autoscaler; do
  say "Building the image $program"
  layout=$out/images/$program tagged=$repository/$program:$version
  destination=(--push=false --oci-layout-path "$layout")
  if $push; then destination=(); fi
  built=$(KO_DOCKER_REPO=$repository bin/base ko build --base-import-paths --sbom=none --tags "$version" "${destination[@]}" "./cmd/$program")
  image=$tagged@${built##*@}
  echo "$image" >>"$out/images.txt"
  images+=("$program=$image")
  if ! $push; then
    # ko leaves the image unnamed. containerd and kind take its name from here.
    sed -i -E "s#\"digest\": .*[^,]#&, \"annotations\": {\"io.containerd.image.name\": \"$repository/$program@${built##*@}\"}#" "$layout/index.json"
    archive "$layout" >"$layout.tar"
  fi
done

say "Writing the manifests"
hack/manifests.sh "$out" "$version" "${images[@]}"

for platform in ${CLI_PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  say "Building the CLI for $platform"
  folder=$out/headroom-${platform/\//-}
  GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -o "$folder/" \
    -ldflags="-s -w -buildid= -X $(go list -m)/internal/cli.version=$version" ./cmd/headroom
  program=$(basename "$folder"/headroom*)
  for host in kubectl kn; do ln -s "$program" "$folder/$host-$program"; done
  cp LICENSE "$folder"
  cp internal/sim/trace/bundled/README.md "$folder/TRACES.md"
  archive "$folder" | gzip --no-name >"$folder.tar.gz"
done

# The folders again, since a GitHub release holds only files.
mkdir "$out/bundle"
cp -R "$out"/{examples,kustomize,monitoring} "$out/bundle"
archive "$out/bundle" | gzip --no-name >"$out/headroom-manifests.tar.gz"

(cd "$out" && find . -type f -printf '%P\n' | sort | xargs sha256sum) >bin/release.sums
mv bin/release.sums "$out/SHA256SUMS"
rm -rf dist
mv "$out" dist
say "The release $version is in dist/"
cat dist/images.txt
$publish || exit 0

say "Publishing the chart and the GitHub release"
plain=()
[[ ! $repository =~ ^(localhost|127\.0\.0\.1)[:/] ]] || plain=(--plain-http) # As ko does for the images.
helm push "${plain[@]}" dist/headroom-chart.tgz "oci://$repository/charts"
mapfile -t assets < <(find dist -maxdepth 1 -type f | sort)
early=()
[[ $version != *-* ]] || early=(--prerelease)
gh release create "$version" --verify-tag --generate-notes "${early[@]}" "${assets[@]}"
