# Needs the secrets labcue-settings, labcue-variables and labcue-tls. See docs/deploy.md.
# Add hl7.yaml to take HL7 v2.
resources: [cds.yaml, watch.yaml, ingress.yaml]
images:
  - name: labcue
    newName: labcue # where you have pushed it
    newTag: 0.1.0
patches:
  - path: pod.yaml
    target: { kind: Deployment }
