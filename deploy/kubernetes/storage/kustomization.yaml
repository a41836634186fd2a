# Apart from the base, so that deleting a job never deletes its data.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: specclust
resources:
  - namespace.yaml
  - claim.yaml
