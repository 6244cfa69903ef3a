apiVersion: database.stillpoint.dev/v1alpha1
kind: Database
metadata:
  name: orders
spec:
  image: registry.example.com/database:1
