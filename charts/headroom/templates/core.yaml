{{- /* Among the templates, so that upgrades reach it. It is kept, since every FiberPool would go with it. */}}
{{- $crd := include "headroom.file" (list . "100-fiberpool.yaml") | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{ toYaml $crd }}
{{- range $path, $_ := .Files.Glob "config/200-*.yaml" }}
---
{{- $secret := get $.Values.fibers "caller-secret" | default "fiber-caller" }}
{{ include "headroom.file" (list $ (base $path)) | replace "[fiber-caller]" (list (toString $secret) | toJson) }}
{{- end }}
---
{{- $config := include "headroom.file" (list . "300-config-fibers.yaml") | fromYaml }}
{{- range $key, $value := .Values.fibers }}
{{- $_ := set $config.data $key (kindIs "string" $value | ternary $value (int64 $value | toString)) }}
{{- end }}
{{ toYaml $config }}
