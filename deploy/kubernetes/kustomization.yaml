# Needs the secrets labcue-settings, labcue-variables and labcue-tls. See docs/deploy.md.
resources: [cds.yaml, watch.yaml, ingress.yaml]
images:
  - name: labcue
    newName: labcue # where you have pushed it
    newTag: 0.1.0
patches:
  - path: pod.yaml
    target: { kind: Deployment }
