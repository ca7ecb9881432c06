rule_files: [../../../config/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
- name: Of three Services that allow 1%, only the busy one where 3% wait is named
  interval: 1m
  input_series:
  - {series: 'headroom_revision_requests_total{k8s_namespace_name="shop",kn_service_name="missed"}', values: 0+100x480}
  - {series: 'headroom_revision_requests_waited_total{k8s_namespace_name="shop",kn_service_name="missed"}', values: 0+3x480}
  - {series: 'headroom_revision_wait_percentage{k8s_namespace_name="shop",kn_service_name="missed"}', values: 1x480}
  - {series: 'headroom_revision_requests_total{k8s_namespace_name="shop",kn_service_name="kept"}', values: 0+100x480}
  - {series: 'headroom_revision_requests_waited_total{k8s_namespace_name="shop",kn_service_name="kept"}', values: 0+1x480}
  - {series: 'headroom_revision_wait_percentage{k8s_namespace_name="shop",kn_service_name="kept"}', values: 1x480}
  - {series: 'headroom_revision_requests_total{k8s_namespace_name="shop",kn_service_name="quiet"}', values: 0+0.1x480}
  - {series: 'headroom_revision_requests_waited_total{k8s_namespace_name="shop",kn_service_name="quiet"}', values: 0+0.01x480}
  - {series: 'headroom_revision_wait_percentage{k8s_namespace_name="shop",kn_service_name="quiet"}', values: 1x480}
  alert_rule_test:
  - {eval_time: 3h, alertname: HeadroomWaitingMissed}
  - eval_time: 7h
    alertname: HeadroomWaitingMissed
    exp_alerts:
    - exp_labels: {severity: warning, k8s_namespace_name: shop, kn_service_name: missed}
      exp_annotations:
        summary: An estimated 3.0% of the requests to shop/missed waited in 6 hours, over twice its scale-buffer-wait-percentage.
        description: Run headroom explain -n shop missed
