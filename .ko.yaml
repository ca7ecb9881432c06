# ko's default base image is static and runs as a user other than root. hack/release.sh uses a base of its own.
defaultPlatforms: [linux/amd64, linux/arm64]
defaultEnv: [CGO_ENABLED=0]
defaultFlags: [-trimpath]
defaultLdflags: [-s, -w, -buildid=]
