# Input, results and checkpoints.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: specclust-data
spec:
  # A DaskJob's Pods share it across nodes. ReadWriteOnce is enough for the Job and the CronJob.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
