# The whole job in one Pod. A new attempt resumes from the checkpoints on the volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: specclust
spec:
  backoffLimit: 4
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore  # an eviction uses up no attempt
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob  # bad input would fail again
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: specclust
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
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
          args: [--config=/etc/specclust/job.toml, --threads=$(CPUS), --memory-limit=$(MEMORY)]
          envFrom:
            - configMapRef: {name: specclust-environment}
          env:
            - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
          resources:
            limits: {cpu: "4", memory: 16Gi, ephemeral-storage: 20Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: job, mountPath: /etc/specclust, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: specclust-data}}
        - {name: job, configMap: {name: specclust-job}}
        - {name: tmp, emptyDir: {}}
