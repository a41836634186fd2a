apiVersion: batch/v1
kind: CronJob
metadata:
  name: specclust
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec: {}  # that of ../job
