apiVersion: apps/v1
kind: Deployment
metadata: { name: labcue-cds }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 0 } }
  selector: { matchLabels: { app: labcue-cds } }
  template:
    metadata:
      labels: { app: labcue-cds }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      containers:
        - name: labcue
          image: labcue
          args: [serve]
          ports: [{ name: http, containerPort: 8080 }]
          # For the ingress to stop sending calls first.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
---
apiVersion: v1
kind: Service
metadata: { name: labcue-cds }
spec:
  selector: { app: labcue-cds }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: labcue-cds }
spec:
  minAvailable: 1
  selector: { matchLabels: { app: labcue-cds } }
