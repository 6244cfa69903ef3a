apiVersion: v1
kind: Pod
metadata:
  name: chatty
  labels:
    injector.stillpoint.dev/logs: "on"
spec:
  containers:
    - name: app
      image: busybox:1.37
      command: [sh, -c, "while sleep 5; do date >> /var/log/app/app.log; done"]
