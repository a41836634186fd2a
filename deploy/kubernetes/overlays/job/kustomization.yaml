apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: specclust
resources:
  - ../../base
  - job.yaml
images:
  - {name: specclust-dask, newName: registry.example/specclust-dask, newTag: 0.2.0}
