apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - network-policy.yaml
configMapGenerator:
  - name: specclust-job
    files: [job.toml]
  - name: specclust-environment
    envs: [environment.env]
generatorOptions:
  # Kustomize cannot follow a generated name into a DaskJob.
  disableNameSuffixHash: true
