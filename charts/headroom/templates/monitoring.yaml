{{- if .Values.monitoring.alerts }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: headroom
  namespace: {{ quote .Values.systemNamespace }}
  labels: {{ include "headroom.monitoringLabels" . }}
spec:
  {{- include "headroom.file" (list . "monitoring/alerts.yaml") | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: headroom-dashboard
  namespace: {{ quote .Values.systemNamespace }}
  labels: {{ merge (include "headroom.monitoringLabels" . | fromJson) (dict "grafana_dashboard" "1") | toJson }}
data:
  {{- dict "headroom.json" (.Files.Get "config/monitoring/dashboard.json") | toYaml | nindent 2 }}
{{- end }}
