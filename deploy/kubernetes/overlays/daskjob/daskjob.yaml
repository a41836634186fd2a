# The Dask operator starts the scheduler and workers, runs the job, and then removes them.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: specclust
  labels:
    app.kubernetes.io/name: specclust  # passed on to every Pod, for the NetworkPolicy
spec:
  job:
    spec:
      restartPolicy: Never  # OnFailure would repeat bad input for ever, and keep the workers
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: specclust
          image: specclust-dask
          command: [specclust, run]
          args:
            - --config=/etc/specclust/job.toml
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)  # set by the operator
            - --workers=2  # start once this many have joined
            - --wait=900  # seconds, for new nodes and the image
          envFrom: &environment
            - configMapRef: {name: specclust-environment}
          resources:
            limits: {cpu: "2", memory: 8Gi, ephemeral-storage: 2Gi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - &data-mount {name: data, mountPath: /data}
            - &tmp-mount {name: tmp, mountPath: /tmp}
            - {name: job, mountPath: /etc/specclust, readOnly: true}
      volumes:
        - &data {name: data, persistentVolumeClaim: {claimName: specclust-data}}
        - &tmp {name: tmp, emptyDir: {}}
        - {name: job, configMap: {name: specclust-job}}
  cluster:
    spec:
      worker:
        replicas: 2
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          containers:
            - name: worker
              image: specclust-dask
              command: [dask, worker]
              args:
                - $(DASK_SCHEDULER_ADDRESS)
                - --name=$(DASK_WORKER_NAME)
                - --host=$(POD_IP)
                - --nthreads=$(CPUS)
                - --memory-limit=$(MEMORY)
                - --worker-class=specclust_dask.Worker
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              envFrom: *environment
              env:
                - &address {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
                - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
                - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
              resources:
                limits: {cpu: "4", memory: 16Gi, ephemeral-storage: 20Gi}
              securityContext: *unprivileged
              volumeMounts: [*data-mount, *tmp-mount]
          volumes: [*data, *tmp]
      scheduler:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          containers:
            - name: scheduler
              image: specclust-dask
              command: [dask, scheduler]
              # The dashboard has no login, so only `kubectl port-forward` reaches it.
              args: [--host=$(POD_IP), --port=8786, --dashboard-address=127.0.0.1:8787]
              envFrom: *environment
              env: [*address]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              resources:
                limits: {cpu: "1", memory: 4Gi, ephemeral-storage: 1Gi}
              securityContext: *unprivileged
              volumeMounts: [*tmp-mount]
          volumes: [*tmp]
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: specclust
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
