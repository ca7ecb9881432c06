# ko's default base image is static and runs as a user other than root.
defaultPlatforms: [linux/amd64, linux/arm64]
defaultEnv: [CGO_ENABLED=0]
defaultFlags: [-trimpath]
defaultLdflags: [-s, -w, -buildid=]
