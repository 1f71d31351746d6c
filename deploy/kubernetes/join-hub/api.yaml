# By position, since a merge by name would move `api` to the front, and the order matters.
- {op: test, path: /spec/template/spec/initContainers/1/name, value: api}
- op: add
  path: /spec/template/spec/initContainers/1/env/-
  value: {name: SEAMWITNESS_HUB, value: "http://hub.seamwitness-hub.svc:8471"}
- op: add
  path: /spec/template/spec/initContainers/1/env/-
  value: {name: SEAMWITNESS_HUB_TOKEN_FILE, value: /secrets/token}
- op: add
  path: /spec/template/spec/initContainers/1/volumeMounts/-
  value: {name: hub-token, mountPath: /secrets, readOnly: true}
- op: add
  path: /spec/template/spec/volumes/-
  value: {name: hub-token, secret: {secretName: hub-token}}
