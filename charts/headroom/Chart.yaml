apiVersion: v2
name: headroom
description: What Headroom, the autoscaler for Knative Serving, adds to a cluster. It leaves Knative's own objects alone.
version: 0.0.0
appVersion: devel
kubeVersion: ">=1.33.0-0"
