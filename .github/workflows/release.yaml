# Publishes the images, the chart and the CLI of a tag such as v1.2.3.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ghcr.io
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - uses: actions/setup-go@v5
      with: {go-version: stable, cache: false}
    # hack/release.sh gets ko and Helm through it. Both use Docker's credentials.
    - uses: mamba-org/setup-micromamba@v2
    - run: docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
    - run: KO_DOCKER_REPO="$REGISTRY/${GITHUB_REPOSITORY,,}" hack/release.sh --publish "$GITHUB_REF_NAME"
