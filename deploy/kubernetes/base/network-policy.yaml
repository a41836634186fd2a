# Whoever reaches a Dask scheduler or worker can run code in it, so only the job's own Pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: specclust
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: specclust
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: specclust
