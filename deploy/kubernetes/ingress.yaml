# Set your controller to take bodies of 50 MB, to refuse /metrics and /readyz, and to keep no access log.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: { name: labcue }
spec:
  tls: [{ hosts: [cds.example.org], secretName: labcue-tls }]
  rules:
    - host: cds.example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: labcue-cds, port: { name: http } } }
