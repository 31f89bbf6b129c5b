# One holds the lease, and the other stands by.
apiVersion: apps/v1
kind: Deployment
metadata: { name: labcue-watch }
spec:
  replicas: 2
  selector: { matchLabels: { app: labcue-watch } }
  template:
    metadata:
      labels: { app: labcue-watch }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8081" }
    spec:
      containers:
        - name: labcue
          image: labcue
          args: [watch, --port, "8081"]
          ports: [{ name: http, containerPort: 8081 }]
