{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if not .controlPlane }}
{{- fail "networkPolicy.enabled needs networkPolicy.controlPlane: the API server's addresses, as CIDRs" }}
{{- end }}
{{- $blocks := list }}
{{- range .controlPlane }}{{ $blocks = append $blocks (printf "ipBlock: {cidr: %q}" .) }}{{ end }}
{{ include "headroom.file" (list $ "monitoring/network-policy.yaml")
  | replace "metadata.name: monitoring" (print "metadata.name: " (quote .prometheusNamespace))
  | replace "ipBlock: {cidr: 192.0.2.0/24}" (join "\n    - " $blocks)
  | fromYaml | toYaml }}
{{- end }}
{{- end }}
