# What the servers and the watchers share.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: labcue
          envFrom: [{ secretRef: { name: labcue-variables } }]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          # Not /readyz: cards need no database, and the worklist must be reachable when the feed has failed.
          readinessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          volumeMounts:
            - { name: settings, mountPath: /labcue, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, secret: { secretName: labcue-settings, defaultMode: 0440 } }
        - { name: tmp, emptyDir: { medium: Memory } }
