#!/usr/bin/env bash
# Writes a release's manifests, Kustomize component and Helm chart from config/, for images that exist.
set -euo pipefail
# shellcheck source=hack/lib.sh
source "$(dirname "$0")/lib.sh"
(($# > 2)) || die "usage: hack/manifests.sh FOLDER VERSION PROGRAM=IMAGE..."
out=$(cd "$1" && pwd) version=$2
cd "$root"

pinning=()
for pair in "${@:3}"; do pinning+=(-e "s#ko://.*/cmd/${pair%%=*}\$#${pair#*=}#"); done

cp -R config/examples config/monitoring "$out"
cp config/sidecar/patch.yaml "$out/sidecar-patch.yaml"
cp config/standalone/grant-sidecar.yaml config/lampyr/lampyr-autoscaler.yaml "$out"
for file in config/*.yaml; do sed '1{/^---$/!i ---
}' "$file"; done >"$out/headroom.yaml"
sed -i "${pinning[@]}" "$out"/*.yaml "$out"/examples/*.yaml

cp -R --dereference kustomize "$out"
sed -i "${pinning[@]}" "$out"/kustomize/{kustomization.yaml,sidecar/patch.yaml}

# A chart's version must be a semantic one.
chart_version=${version#v} number='(0|[1-9][0-9]*)' part='(0|[1-9][0-9]*|[0-9]*[A-Za-z-][A-Za-z0-9-]*)'
[[ $chart_version =~ ^$number\.$number\.$number(-$part(\.$part)*)?$ ]] || chart_version=0.0.0-g${version//[_.]/-}
chart=$out/chart/headroom
mkdir "$out/chart"
cp -R --dereference charts/headroom "$chart"
sed -i "${pinning[@]}" "$chart/values.yaml"
sed -i -e "s/^version: .*/version: $chart_version/" -e "s/^appVersion: .*/appVersion: \"$version\"/" "$chart/Chart.yaml"
! grep -r 'ko://.*/cmd/' --exclude-dir={config,images} "$out" >&2 || die "no image was given for the programs above"
archive "$out/chart" headroom | gzip --no-name >"$out/headroom-chart.tgz"
