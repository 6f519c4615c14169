apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: oodgate
spec:
  selector:
    matchLabels: {app: oodgate}
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
