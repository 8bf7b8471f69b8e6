# Three pods stand in one election, and the leader runs /usr/local/bin/scheduler. Set the image,
# which must have leasefence too, and the endpoints, then: kubectl apply -f kubernetes.yaml
#
# This file has not been run on a Kubernetes cluster. The tests run its command and its probes as
# plain processes, through the steps of a rolling update.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 3
  selector:
    matchLabels:
      app: scheduler
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app: scheduler
    spec:
      # The time that the scheduler needs after TERM, and a few seconds to resign.
      terminationGracePeriodSeconds: 30
      containers:
        - name: scheduler
          image: example.com/scheduler:1.0
          command: [leasefence, elect, --status-file, /run/leasefence/status, scheduler, --, /usr/local/bin/scheduler]
          env:
            - name: LEASEFENCE_ENDPOINTS
              value: etcd1:2379,etcd2:2379,etcd3:2379
          livenessProbe:
            exec:
              command: [leasefence, probe, /run/leasefence/status]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          # Not --leading: a new pod cannot lead before the old leader goes, and a rolling update
          # stops no old pod before a new one is ready.
          readinessProbe:
            exec:
              command: [leasefence, probe, /run/leasefence/status]
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - name: status
              mountPath: /run/leasefence
      volumes:
        # In memory, so that a slow disk fails no probe.
        - name: status
          emptyDir:
            medium: Memory
