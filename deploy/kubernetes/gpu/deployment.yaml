apiVersion: apps/v1
kind: Deployment
metadata:
  name: oodgate
spec:
  selector:
    matchLabels: {app: oodgate}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: oodgate
          image: oodgate
          env:
            - {name: OODGATE_DEVICE, value: cuda}
          resources:
            limits: {nvidia.com/gpu: "1", memory: 8Gi}
