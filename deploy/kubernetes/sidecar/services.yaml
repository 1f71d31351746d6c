# Both ignore readiness. It is the whole pod's, so a restart of the API would stop the agents'
# traffic, and a sink in trouble would hide the API that says why. There is no other pod to turn
# to, and a proxy that cannot record refuses by itself.
apiVersion: v1
kind: Service
metadata:
  name: proxy
spec:
  clusterIP: set-by-site
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: seamwitness}
  ports:
    - {name: proxy, port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: seamwitness}
  ports:
    - {name: api, port: 8471}
