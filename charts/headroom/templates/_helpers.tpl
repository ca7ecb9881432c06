{{/* A file of config/, for Knative's namespace. Takes the root context and the file's path. */}}
{{- define "headroom.file" -}}
{{- $root := first . -}}
{{- $text := $root.Files.Get (print "config/" (last .)) | required (print "the chart lacks config/" (last .)) -}}
{{- $text | replace "namespace: knative-serving" (print "namespace: " (quote $root.Values.systemNamespace)) -}}
{{- end -}}

{{- define "headroom.monitoringLabels" -}}
{{- merge (dict "app.kubernetes.io/name" "headroom") .Values.monitoring.labels | toJson -}}
{{- end -}}
