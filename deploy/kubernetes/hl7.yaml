# For HL7 v2, with `hl7.port = 2575` in the settings. Give it your provider's annotation for an internal load balancer.
apiVersion: v1
kind: Service
metadata: { name: labcue-hl7 }
spec:
  type: LoadBalancer
  # Your interface engine, as in `hl7.senders`.
  loadBalancerSourceRanges: [10.20.0.15/32]
  # Keeps the sender's own address, which `hl7.senders` is compared with.
  externalTrafficPolicy: Local
  selector: { app: labcue-watch }
  ports: [{ name: mllp, port: 2575, targetPort: 2575 }]
