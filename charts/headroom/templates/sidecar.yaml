{{- if .Values.sidecar.enabled }}
{{- if hasPrefix "ko://" .Values.images.grantSidecar }}
{{- fail "sidecar.enabled needs images.grantSidecar: set it, or use the chart that hack/release.sh builds" }}
{{- end }}
{{- range include "headroom.file" (list . "standalone/grant-sidecar.yaml") | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if eq $object.kind "Deployment" }}
{{- $pod := $object.spec.template.spec }}
{{- $_ := set (first $pod.containers) "image" $.Values.images.grantSidecar }}
{{- with $.Values.sidecar.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
