apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: specclust
resources:
  - ../job
  - cronjob.yaml
replacements:
  - source: {kind: Job, fieldPath: spec}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec]
patches:
  # Each run has a folder of its own, so that none replaces an earlier result.
  - target: {kind: Job}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --out=/data/runs/$(RUN)
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: RUN
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['batch.kubernetes.io/job-name']
  # The Job serves only as the template, and is not applied.
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: specclust
        annotations:
          config.kubernetes.io/local-config: "true"
