# Prometheus alerting rules. For the Prometheus Operator, these groups are the spec of a PrometheusRule.
groups:
- name: headroom
  rules:
  - alert: HeadroomAbsent
    expr: absent(headroom_revisions)
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No autoscaler reports Headroom's metrics.
      description: The stock image may be back, as after an upgrade of Knative. Buffers and inheritance are then off.
  - alert: HeadroomFailed
    expr: max by (k8s_namespace_name, kn_service_name, kn_revision_name) (headroom_revision_warnings{reason="HeadroomFailed"}) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The stock KPA decides alone for {{ $labels.k8s_namespace_name }}/{{ $labels.kn_revision_name }}.
      description: Headroom has met a fault of its own. The autoscaler's log has the stack.
  - alert: HeadroomWarning
    expr: max by (k8s_namespace_name, kn_service_name, kn_revision_name, reason) (headroom_revision_warnings{reason!~"HeadroomFailed|BufferLimited"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.k8s_namespace_name }}/{{ $labels.kn_revision_name }} has the warning {{ $labels.reason }}."
      description: &explain Run headroom explain -n {{ $labels.k8s_namespace_name }} {{ $labels.kn_service_name }}
  - alert: HeadroomOutOfRoom
    expr: max by (k8s_namespace_name, kn_service_name, kn_revision_name) (headroom_revision_withheld{bound="room"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: There is no room for {{ $value }} pods of {{ $labels.k8s_namespace_name }}/{{ $labels.kn_revision_name }}.
      description: *explain
  - alert: HeadroomRolloutHeld
    expr: max by (k8s_namespace_name, kn_service_name, kn_revision_name) (headroom_revision_held) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.k8s_namespace_name }}/{{ $labels.kn_revision_name }} has been kept unready for 30 minutes."
      description: *explain
  - alert: HeadroomHomesMissing
    expr: max by (k8s_namespace_name, kn_service_name, kn_revision_name) (headroom_revision_homes_wanted - headroom_revision_homes_ready) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.k8s_namespace_name }}/{{ $labels.kn_revision_name }} lacks {{ $value }} homes."
      description: *explain
  - alert: HeadroomBlind
    expr: max by (k8s_namespace_name, kn_service_name, kn_revision_name) (headroom_revision_blind) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.k8s_namespace_name }}/{{ $labels.kn_revision_name }} has pods but no metrics, so its size is frozen."
      description: The autoscaler must reach port 9090 of the pods.
  # auto keeps to its share over days, not in every hour. So this looks far back, at a time when auto was on
  # already, and wants more than a few waits.
  - alert: HeadroomWaitingMissed
    expr: >-
      100 * sum by (k8s_namespace_name, kn_service_name) (increase(headroom_revision_requests_waited_total[6h]))
      / sum by (k8s_namespace_name, kn_service_name) (increase(headroom_revision_requests_total[6h]))
      > 2 * max by (k8s_namespace_name, kn_service_name) (headroom_revision_wait_percentage)
      and max by (k8s_namespace_name, kn_service_name) (headroom_revision_wait_percentage offset 6h)
      and sum by (k8s_namespace_name, kn_service_name) (increase(headroom_revision_requests_waited_total[6h])) > 30
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: An estimated {{ printf "%.1f" $value }}% of the requests to {{ $labels.k8s_namespace_name }}/{{ $labels.kn_service_name }} waited in 6 hours, over twice its scale-buffer-wait-percentage.
      description: *explain
