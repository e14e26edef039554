# Needs the Dask operator, the image in a registry that the cluster can pull from, and a secret
# hpe-storage with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: hpe
spec:
  worker:
    replicas: 16
    spec:
      containers:
        - name: worker
          image: hpe:0.3.0
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=1
            # By default Dask allows a thread its share of the node's cores, too little on a large node.
            - --memory-limit=3GiB
            - --no-dashboard
          envFrom:
            - secretRef: {name: hpe-storage}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: hpe:0.3.0
          args: [dask, scheduler, --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: hpe
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hpe-nightly
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The waits between six tries add up to more than a killed run's claim on the store lasts.
      backoffLimit: 6
      podFailurePolicy:
        rules:
          - action: FailJob # finished with failed inputs; another try would change nothing
            onExitCodes: {operator: In, values: [3]}
      template:
        metadata:
          labels:
            dask.org/cluster-name: hpe
        spec:
          restartPolicy: Never
          containers:
            - name: driver
              image: hpe:0.3.0
              args:
                - hpe
                - run
                - s3://panel/recordings.csv
                - --ads=s3://panel/ads.csv
                - --out=s3://panel/store
                - --scheduler=tcp://hpe-scheduler:8786
              envFrom:
                - secretRef: {name: hpe-storage}
              resources:
                requests: {cpu: "1", memory: 4Gi}
---
# Whoever reaches a scheduler can run code on its workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hpe
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: hpe}
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: hpe}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
