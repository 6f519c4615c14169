apiVersion: v1
kind: Service
metadata:
  name: oodgate
  labels: {app: oodgate}
spec:
  selector: {app: oodgate}
  ports:
    - {name: http, port: 3000, targetPort: http}
