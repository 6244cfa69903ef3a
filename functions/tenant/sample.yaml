apiVersion: tenant.stillpoint.dev/v1alpha1
kind: Tenant
metadata:
  name: shop
spec:
  namespaces: [shop-staging, shop-production]
  members: [developer@example.com]
  quota: { requests.cpu: "4", requests.memory: 8Gi }
