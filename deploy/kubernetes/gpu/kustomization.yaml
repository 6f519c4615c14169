apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - path: deployment.yaml
images:
  - {name: oodgate, newName: oodgate, newTag: 0.1.0-gpu} # built with RUNTIME=gpu
